"""Writing to the Hub."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo, CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, get_token

from .downloads import Repo
from .failures import request


def is_logged_in() -> bool:
    return bool(get_token())


def create_repo(repo: Repo, private: bool, if_forbidden: str = "") -> tuple[Repo, bool]:
    """Create a repository, or check that it may be written to. Returns it by its full id, and whether it is private."""
    api = HfApi(token=repo.token)

    def create() -> tuple[Repo, bool]:
        repo_id = api.create_repo(repo.id, repo_type=repo.kind, private=private, exist_ok=True).repo_id
        api.auth_check(repo_id, repo_type=repo.kind, write=True)
        return replace(repo, id=repo_id), bool(api.repo_info(repo_id, repo_type=repo.kind).private)

    return request(repo.name, create, if_forbidden=if_forbidden)


def commit(
    repo: Repo, files: Mapping[str, Path | bytes], message: str, deleted: Sequence[str] = (), **options: Any
) -> CommitInfo:
    """Add and delete files, all or none. `options` are those of `create_commit`."""

    def attempt() -> CommitInfo:  # an operation can't be sent twice
        added = [CommitOperationAdd(path, content) for path, content in files.items()]
        operations: list[CommitOperation] = [*added, *map(CommitOperationDelete, deleted)]
        api = HfApi(token=repo.token)
        return api.create_commit(repo.id, operations, repo_type=repo.kind, commit_message=message, **options)

    return request(repo.name, attempt, writes=True)
