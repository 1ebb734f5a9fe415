"""The page in a real browser."""

import re
import shutil

import av
import numpy as np
import pytest
from support.models import ENROLLMENT

from ps4_hf import audio

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
BROWSER_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
    "--disable-gpu",
]
PATIENCE = 90_000  # milliseconds

pytestmark = pytest.mark.skipif(not BROWSER, reason="needs chromium on PATH")
api = pytest.importorskip("playwright.sync_api")
expect = api.expect
expect.set_options(timeout=PATIENCE)


@pytest.fixture
def page(url):
    """It must ask no other host for anything, and its scripts must not fail."""
    requests, faults = [], []
    with api.sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=BROWSER, args=BROWSER_FLAGS).new_page()
        opened.set_default_timeout(PATIENCE)
        opened.on("request", lambda request: requests.append(request.url))
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        opened.goto(url)
        yield opened
    assert not faults and all(address.startswith((url, "data:")) for address in requests)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_from_a_recording_to_named_tracks_and_a_transcript(page, talk, tmp_path):
    with av.open(alac := tmp_path / "talk.m4a", "w") as container:  # which Chromium can't play
        sound = container.add_stream("alac", rate=16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(audio.read(talk)[None], format="fltp", layout="mono")
        frame.rate = 16000
        container.mux([*sound.encode(frame), *sound.encode(None)])
    (broken := tmp_path / "notes.mp3").write_text("no audio here")
    people, player = page.locator(".lane.voice"), page.locator("audio")

    expect(page.locator("header")).to_contain_text("Model: mini. It is a small trial model")
    page.locator("#recording-file").set_input_files(alac)
    expect(people).to_have_count(2)
    expect(page.locator("#axis span").last).to_have_text("0:16")
    page.get_by_role("button", name="Play").first.click()
    expect(player).not_to_have_js_property("currentTime", 0)

    press(page, "Transcribe")
    line = page.locator("#lines li", has_text="kitchen")
    expect(line).to_contain_text("Speaker 2")
    for index, name in enumerate(["Ann", "<i>Bo</i>"]):
        people.nth(index).get_by_label("Name").fill(name)
        page.keyboard.press("Enter")
    expect(line.locator("b")).to_have_text("<i>Bo</i>")
    assert downloaded(page, people.first.get_by_role("link"))[0] == "talk.voice.Ann.wav"
    name, text = downloaded(page, page.get_by_role("link", name="Text"))
    assert name == "talk.txt" and re.search(rb"\] Ann: .*grandmother", text)

    page.locator("#recording-file").set_input_files(broken)
    expect(page.locator("#everyone .error")).to_contain_text("notes.mp3: not an audio or video file")
    expect(page.locator(".lane, #lines li")).to_have_count(0)
    page.go_back()
    expect(people.first.get_by_label("Name")).to_have_value("Ann")
    expect(page.locator("#everyone .error")).to_be_hidden()


def test_marks_and_a_clip_are_never_joined(page, models, talk):
    start, end, error = page.locator("#start"), page.locator("#end"), page.locator("#person .error")

    def extracted(number):
        press(page, "Extract this person")
        lane = page.locator(".lane", has=page.locator(f"[value='Person {number}']"))
        name, content = downloaded(page, lane.get_by_role("link"))
        assert name == f"talk.voice.Person_{number}.wav"
        return audio.read(content)

    page.locator("#recording-file").set_input_files(talk)
    expect(page.locator(".lane.voice")).to_have_count(2)
    press(page, "Extract this person")
    expect(error).to_contain_text("Mark both the start and the end")
    strip = page.locator(".strip").first
    second = strip.bounding_box()["width"] / audio.duration(talk)
    strip.drag_to(strip, source_position={"x": second, "y": 9}, target_position={"x": 6 * second, "y": 9})
    expect(start).to_have_value("0:01.0")
    expect(end).to_have_value("0:06.0")
    expect(error).to_be_hidden()
    np.testing.assert_allclose(extracted(1), models.extractor.extract(talk, (1, 6)), atol=1e-5)

    start.fill("1")
    end.fill("6")
    page.locator("#clip-file").set_input_files(ENROLLMENT)
    expect(start).to_have_value("")
    np.testing.assert_allclose(extracted(2), models.extractor.extract(talk, ENROLLMENT), atol=1e-5)

    start.fill("1")
    press(page, "Record")
    expect(page.locator("#record")).to_have_text("Stop recording")
    page.wait_for_timeout(1000)  # of sound
    press(page, "Stop recording")
    expect(page.locator("#title")).to_have_text("microphone")
    expect(start).to_be_visible()
    expect(start).to_have_value("")
