"""The page's server, as an HTTP client meets it."""

import io
import json
import os
import socket
import time
import zipfile
from dataclasses import replace
from threading import Event

import numpy as np
import pytest
from huggingface_hub.utils import httpx
from support.models import ENROLLMENT
from typer.testing import CliRunner

from ps4_hf import audio
from ps4_hf.cli import app
from ps4_hf.extraction.tracks import extract_tracks


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as opened:
        yield opened


def upload(client, path, name="talk.wav"):
    """From here on, the client speaks of this recording."""
    key = client.put("meetings", params={"name": name}, content=path.read_bytes()).json()
    client.base_url = client.base_url.join(f"meetings/{key}/")


def finish(client):
    """The job's error, if it has one."""
    while (job := client.get("job").json())["running"]:
        time.sleep(0.05)
    return job["error"]


def run(client, step, content=None, **query):
    response = client.put(step, params=query, content=content)
    return response.json()["error"] if response.is_error else finish(client)


def speakers(client):
    return client.get("state").json()["speakers"]


def test_it_answers_this_computer_alone(client, url, tmp_path):
    assert url.startswith("http://127.0.0.1:")
    assert client.get("").headers["content-security-policy"].startswith("default-src 'self';")
    assert client.get("", headers={"Host": "localhost"}).status_code == 200
    assert client.get("", headers={"Host": "other.invalid"}).status_code == 400
    assert client.get("%2e%2e/server.py").status_code == 404
    # Another site's form can post, but its script may put only if this request allows it.
    asking = {"Origin": "http://other.invalid", "Access-Control-Request-Method": "PUT"}
    assert "access-control-allow-origin" not in client.options("meetings", headers=asking).headers
    assert client.post("meetings", content=b"x").status_code == 405
    (folder,) = tmp_path.glob("ps4-*")
    assert folder.stat().st_mode & 0o077 == 0 and not list(folder.iterdir())


def test_a_port_in_use_is_named(models):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = CliRunner().invoke(app, ["serve", "--model", "mini", "--port", str(port)])
    assert isinstance(result.exception, OSError) and f"port {port} is in use" in str(result.exception)


def test_everything_downloads_under_the_names_given(client, models, talk):
    upload(client, talk)
    assert finish(client) is None
    first, second = (f"speakers/{speaker['id']}" for speaker in speakers(client))
    assert client.put(first, params={"name": " Ann  Lee "}).is_success
    for name, error in [("ann_lee", "Someone else is called"), (" ", "A name needs")]:
        assert error in client.put(second, params={"name": name}).json()["error"]
    assert run(client, "transcript") is None
    assert client.put(second, params={"name": "../Bo"}).is_success

    archive = zipfile.ZipFile(io.BytesIO(client.get("results/zip").content))
    ann, bo, *others = archive.namelist()
    assert ann == "talk.voice.Ann_Lee.wav" and "Bo" in bo and "/" not in bo
    assert others == ["talk.rttm", "talk.txt", "talk.srt", "talk.json"]
    for name, track in zip((ann, bo), extract_tracks(models.extractor, talk).values(), strict=True):
        np.testing.assert_allclose(audio.read(archive.read(name)), track.audio, atol=1e-5)
    segments = json.loads(archive.read("talk.json"))["segments"]
    for word, name in [("grandmother", "Ann Lee"), ("kitchen", "../Bo")]:
        assert [segment["speaker"] for segment in segments if word in segment["text"]] == [name]

    # A marked person is already among those found, so the transcript stays. Other people end it.
    assert run(client, "person", start="7", end="10") is None
    assert client.get("results/json").content == archive.read("talk.json")
    assert run(client, "everyone", count=1) is None
    assert [speaker["name"] for speaker in speakers(client)] == ["Speaker 1", "Person 1"]
    assert client.get("state").json()["transcript"] is None and client.get(first).is_error


def test_the_zip_is_sent_without_a_copy_and_outlives_its_tracks(client, talk, tmp_path):
    upload(client, talk, "Zoë's talk.wav")
    assert finish(client) is None
    track = next(tmp_path.rglob(f"{speakers(client)[0]['id']}.wav"))
    os.truncate(track, 64 << 20)  # more than the connection buffers
    content = track.read_bytes()
    with client.stream("GET", "results/zip") as download:
        blocks = download.iter_bytes()
        first = next(blocks)
        assert [path for path in tmp_path.rglob("*") if path.stat().st_size > 1 << 20] == [track]
        for speaker in speakers(client):
            client.delete(f"speakers/{speaker['id']}")
        assert not track.exists()
        archive = zipfile.ZipFile(io.BytesIO(b"".join([first, *blocks])))
    assert archive.testzip() is None and archive.read(archive.namelist()[0]) == content
    assert "Zo%C3%AB" in download.headers["content-disposition"]


def test_without_the_hub_one_person_can_be_marked_and_mistakes_are_in_the_pages_words(hub, client, tmp_path, talk):
    upload(client, talk)
    error = finish(client)
    assert "Mark one person" in error and "--" not in error
    audio.write(silence := tmp_path / "silence.wav", np.zeros(32000, np.float32))
    for mistake, expected in [
        ({"start": "1"}, "Mark both the start and the end"),
        ({"start": "soon", "end": "4"}, "'soon' is not a time"),
        ({"start": "4", "end": "2"}, "the marked stretch must start"),
        ({"start": "1", "end": "1.1"}, "talk.wav, 1-1.1 s: it is too short"),
        ({"start": "1:00", "end": "1:05"}, "talk.wav: it ends at 0:16, so the marked stretch 1:00-1:05"),
        ({"clip": "enrollment.wav", "content": silence.read_bytes()}, "enrollment.wav: it is silent"),
        ({"clip": "notes.mp3", "content": b"no audio here"}, "notes.mp3: not an audio or video file"),
    ]:
        error = run(client, "person", **mistake)
        assert expected in error and "enrollment " not in error and str(tmp_path) not in error
    assert run(client, "person", ENROLLMENT.read_bytes(), clip="john.flac") is None
    (john,) = speakers(client)
    assert john["origin"] == "john.flac" and "other people's turns are kept" in john["notes"][0]


def test_a_cancelled_run_stops_and_leaves_the_earlier_result(client, models, talk, tmp_path, monkeypatch):
    from ps4_hf.web import steps

    upload(client, talk)
    assert finish(client) is None
    before, files = speakers(client), set(tmp_path.rglob("*"))
    begun, cancelled, extract_many = Event(), Event(), steps.extract_many

    def held_at_the_first_block(model, requests, options):
        def progress(stage, seconds):
            if stage == "Extracting":
                begun.set()
                cancelled.wait(60)
            requests[0].progress(stage, seconds)

        return extract_many(model, [replace(requests[0], progress=progress)], options)

    monkeypatch.setattr(steps, "extract_many", held_at_the_first_block)
    client.put("everyone", params={"count": 1})
    assert begun.wait(60) and "being worked on" in client.put("transcript").json()["error"]
    client.delete("job")
    assert finish(client) is None
    cancelled.set()
    assert "too short" in run(client, "person", start="1", end="1.1")  # this waits for the cancelled one to end
    assert speakers(client) == before and set(tmp_path.rglob("*")) == files
