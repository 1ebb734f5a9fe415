"""The stand-in must refuse what the Hub refuses, or the tests that rely on it prove nothing."""

import huggingface_hub as client
import pytest
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, RepositoryNotFoundError, RevisionNotFoundError


@pytest.mark.parametrize("kind", ["model", "dataset"])
def test_round_trip(hub, tmp_path, kind):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "x y.wav").write_bytes(b"sound")
    (tmp_path / "notes.txt").write_bytes(b"text")
    for _ in range(2):
        client.create_repo("mine", repo_type=kind, private=True, exist_ok=True)
    api, where = client.HfApi(), {"repo_id": "tester/mine", "repo_type": kind}
    api.upload_folder(folder_path=tmp_path, **where)
    api.auth_check(**where, write=True)
    api.create_branch(branch="old", **where)
    api.delete_file("notes.txt", **where)
    opened = api.upload_file(path_or_fileobj=b"new", path_in_repo="new.txt", create_pr=True, **where)

    assert api.whoami()["name"] == "tester" and hub.repo("tester/mine", kind).private
    assert api.list_repo_files(**where) == [".gitattributes", "a/x y.wav"]
    assert "notes.txt" in api.list_repo_files(revision="old", **where)
    assert "new.txt" in api.list_repo_files(revision=opened.pr_revision, **where)
    assert [info.size for info in api.get_paths_info(paths=["a/x y.wav", "absent"], **where)] == [5]
    with open(f"{client.snapshot_download(**where)}/a/x y.wav", "rb") as file:
        assert file.read() == b"sound"
    with client.HfFileSystem().open(f"{'datasets/' * (kind == 'dataset')}tester/mine/a/x y.wav") as file:
        file.seek(2)
        assert file.read(2) == b"un"
    with pytest.raises(RepositoryNotFoundError):
        api.repo_info(token=False, **where)
    with pytest.raises(RevisionNotFoundError):
        api.repo_info(revision="absent", **where)


def test_refusals(hub):
    hub.seed("them/gated", {"a.txt": b"a"}, gated=True, writable=False)
    with pytest.raises(GatedRepoError):
        client.hf_hub_download("them/gated", "a.txt", token=False)
    with pytest.raises(HfHubHTTPError, match="403"):
        client.upload_file(path_or_fileobj=b"b", path_in_repo="b.txt", repo_id="them/gated")
    hub.fail(403, "GET /api/models", times=1)
    with pytest.raises(HfHubHTTPError, match="403"):
        client.model_info("them/gated")
    assert client.model_info("them/gated").gated and hub.requests[-1].token == hub.env["HF_TOKEN"]
