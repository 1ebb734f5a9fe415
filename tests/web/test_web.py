import http.client
import os
import re
import shutil
import socket
import tempfile
from urllib.parse import urlsplit

import av
import numpy as np
import pytest
import soundfile
from support.models import ENROLLMENT, tiny_model, two_voices
from typer.testing import CliRunner

from ps4_hf import audio
from ps4_hf.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:gradio")

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
BROWSER_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
    "--disable-gpu",
]


@pytest.fixture
def serving(monkeypatch, tmp_path):
    """`web.serving`, with Gradio's own switches set against us. Other hosts are refused, and fail the test."""
    outside = []

    def guarded(function, host_of):
        def call(*arguments, **options):
            if (host := host_of(arguments)) != "127.0.0.1":
                outside.append(host)
                raise OSError(f"{host} is not this computer")
            return function(*arguments, **options)

        return call

    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda arguments: arguments[0]))
    monkeypatch.setattr(socket.socket, "connect", guarded(socket.socket.connect, lambda arguments: arguments[1][0]))
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "True")
    monkeypatch.setenv("GRADIO_SHARE", "True")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pytest.importorskip("gradio")
    from ps4_hf.web.page import serving

    yield serving
    assert not outside
    assert not list(tmp_path.glob("ps4-*")) and not list(tmp_path.glob("gradio/**/*.wav"))


def get(url, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", urlsplit(url).path, headers=headers)
    with connection.getresponse() as response:
        connection.close()
        return response


def test_it_answers_this_computer_alone(serving, tmp_path, monkeypatch):
    (tmp_path / "private.wav").write_text("not uploaded")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        result = CliRunner().invoke(app, ["serve", "--model", "mini", "--port", str(port)])
        assert isinstance(result.exception, OSError) and f"port {port} is in use" in str(result.exception)
    with serving(tiny_model()) as url:  # the proxy is closed by now, so a call through it would fail
        assert url.startswith("http://127.0.0.1:")
        assert get(url).headers["content-security-policy"].startswith("default-src 'self'")
        assert get(url, Host="localhost").status == 200 and get(url, Host="other.invalid").status == 400
        assert get(f"{url}gradio_api/file={tmp_path / 'private.wav'}").status == 403
    assert "GRADIO_TEMP_DIR" not in os.environ


def test_a_recording_past_the_limit_is_refused(serving, tmp_path, monkeypatch):
    from ps4_hf.web import page as web

    monkeypatch.setattr(web, "MAX_HOURS", 1 / 3600)
    soundfile.write(path := str(tmp_path / "a&b.wav"), two_voices()[1], 16000)
    with pytest.raises(web.gr.Error, match=r"^'?a&amp;b\.wav: it is longer than the page"), web._shown(path):
        web._read(path)


@pytest.mark.skipif(not BROWSER, reason="needs chromium on PATH")
def test_in_a_browser(serving, tmp_path):
    api = pytest.importorskip("playwright.sync_api")
    expect, model, requests, refused = api.expect, tiny_model(), [], []
    expect.set_options(timeout=90_000)
    soundfile.write(recording := tmp_path / "meeting.wav", two_voices(4)[1], 16000)
    (broken := tmp_path / "notes.mp3").write_text("no audio here")
    with av.open(video := tmp_path / "call.mp4", "w") as container:
        sound = container.add_stream("aac", rate=16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(two_voices(2)[1][None], format="fltp", layout="mono")
        frame.rate = 16000
        container.mux([*sound.encode(frame), *sound.encode(None)])

    with serving(model) as url, api.sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=BROWSER, args=BROWSER_FLAGS).new_context(
            reduced_motion="reduce"
        )
        context.on("request", lambda request: requests.append(request.url))
        page = context.new_page()
        page.set_default_timeout(90_000)
        page.on("console", lambda line: "Content Security Policy" in line.text and refused.append(line.text))
        page.goto(url)
        start, end = (page.get_by_role("textbox", name=label) for label in ("Start", "End"))

        def extract(error=None):
            page.get_by_role("button", name="Extract").click()
            if error:
                expect(page.locator(".toast-body", has_text=error)).to_be_visible()
                page.locator(".toast-close").first.click()

        def downloaded():
            with page.expect_download() as download:
                page.locator("#voice a[download]").click()
            assert download.value.suggested_filename == "meeting.voice.wav"
            return audio.read(download.value.path())

        extract(error="Upload or record something first")
        page.locator("#recording input[type=file]").set_input_files(recording)
        expect(page.locator("#recording #duration")).to_have_text("0:04")
        waveform = page.locator("#recording #waveform")
        for label, box, fraction, time in [("Start", start, 0.25, "0:01.0"), ("End", end, 0.75, "0:03.0")]:
            waveform.click(position={"x": fraction * waveform.bounding_box()["width"], "y": 20})
            page.get_by_role("button", name=f"{label} at the playhead").click()
            expect(box).to_have_value(time)
        extract()
        expect(page.locator("#summary")).to_contain_text("of speech in 4.0 s")
        expect(page.locator("#spectrograms img")).to_be_visible()
        by_span = downloaded()
        np.testing.assert_allclose(by_span, model.extract(recording, (1, 3)), atol=1e-5)
        page.locator("#voice").get_by_role("button", name="Play", exact=True).click()
        expect(page.locator("#voice #time")).not_to_have_text("0:00")

        start.fill("<b>1</b>")
        extract(error="'<b>1</b>' is not a time")
        expect(page.locator("#voice a[download]")).to_have_count(0)
        start.fill("")
        extract(error="Mark both the start and the end")
        end.fill("")
        page.locator("#clip input[type=file]").set_input_files(ENROLLMENT)
        expect(page.locator("#clip #waveform")).to_be_visible()
        extract()
        by_clip = downloaded()
        np.testing.assert_allclose(by_clip, model.extract(recording, ENROLLMENT), atol=1e-5)
        assert np.abs(by_clip - by_span).max() > 1e-4

        start.fill("1")
        page.locator("#recording").get_by_role("button", name="Clear").click()
        expect(start).to_have_value("")
        page.locator("#recording input[type=file]").set_input_files(broken)
        expect(page.locator("#recording a[download]")).to_be_visible()
        extract(error=re.compile(r"(?<!/)notes\.mp3: not an audio or video file"))

        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="sound of a video").click()
        chooser.value.set_files(video)
        expect(page.locator("#recording #duration")).to_have_text("0:02")

        page.locator("#recording").get_by_role("button", name="Record audio").click()
        page.locator("#recording .record-button").click()
        expect(page.locator("#recording")).to_contain_text("0:01")
        page.locator("#recording .stop-button").click()
        expect(page.locator("#recording a[download]")).to_be_visible()
        extract()
        expect(page.locator("#summary")).to_contain_text("of speech in")

    assert len(requests) > 10 and not refused
    assert not [address for address in requests if not address.removeprefix("blob:").startswith((url, "data:"))]
