"""The page of `ps4 serve`. It listens on loopback alone, and neither it nor the browser sends anything elsewhere."""

import html
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gradio as gr
from matplotlib.figure import Figure
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .. import audio
from ..annotations import timeline
from ..audio.pictures import spectrograms
from ..extraction.enrollment import Piece
from ..extraction.extractor import PS4Extractor
from ..extraction.tracks import extract_tracks
from ..io.names import safe_name

HOST = "127.0.0.1"
MAX_HOURS = 4  # the page holds a recording and its voice in memory, and the browser does too
CONTENT_POLICY = b"default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"


@contextmanager
def serving(model: PS4Extractor, port: int | None = None, precision: str = "auto") -> Iterator[str]:
    """Serve the page and yield its address. Uploads and results stay in a private folder, which is then deleted."""
    with (
        tempfile.TemporaryDirectory(prefix="ps4-") as folder,
        # Gradio calls its own server as it starts, which must not go through a proxy.
        patch.dict(os.environ, GRADIO_TEMP_DIR=folder, no_proxy=HOST),
    ):
        page = _page(model, precision, folder)
        # The host check keeps out a site that points its own name at this computer.
        guards = [Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"]), Middleware(_confined)]
        try:
            _, url, _ = page.launch(
                server_name=HOST,
                server_port=port,
                share=False,
                ssr_mode=False,
                mcp_server=False,
                run_history=False,
                enable_monitoring=False,
                footer_links=[],
                app_kwargs={"middleware": guards},
                prevent_thread_lock=True,
                quiet=True,
            )
        except OSError as error:
            raise OSError(f"port {port or 7860} is in use, or not open to you; choose another with --port") from error
        try:
            yield url
        finally:
            page.close(verbose=False)


def _confined(app: ASGIApp) -> ASGIApp:
    """Tell the browser to refuse every request to another host, whatever a later Gradio may ask for."""

    async def confined(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (b"content-security-policy", CONTENT_POLICY)]
            await send(message)

        await app(scope, receive, with_policy)

    return confined


def _page(model: PS4Extractor, precision: str, folder: str) -> gr.Blocks:
    def saved(samples: audio.Samples, like: str, suffix: str) -> str:
        path = Path(tempfile.mkdtemp(dir=folder), safe_name(Path(like).stem) + suffix)
        audio.write(path, samples)
        return str(path)

    def sound_track(video: str) -> str:
        with _shown(video):
            return saved(_read(video), video, ".wav")

    def extract(
        recording: str | None,
        start: str,
        end: str,
        clip: str | None,
        mute: bool,
        bar: gr.Progress = gr.Progress(),  # noqa: B008 (Gradio finds it by this default)
    ) -> tuple[str, str, Figure]:
        def progress(stage: str, done: float) -> None:
            if not page.is_running:  # or Ctrl-C would wait for the whole recording
                raise ValueError("The page was stopped.")
            bar(done / seconds, stage)

        with _shown(recording, clip):
            if not recording:
                raise ValueError("Upload or record something first.")
            enrollment, mixture = _enrollment(start, end, clip), _read(recording)
            seconds = len(mixture) / audio.SAMPLE_RATE
            tracks = extract_tracks(model, mixture, enrollment, precision=precision, mute=mute, progress=progress)
            (track,) = tracks.values()
            path = saved(track.audio, recording, ".voice.wav")
        summary = f"{timeline.length(track.speech):.1f} s of speech in {seconds:.1f} s."
        if track.muted:
            summary += f" Muted {timeline.length(track.muted):.1f} s that sounded like someone else."
        figure = spectrograms({"Recording": mixture, "Voice": track.audio})
        figure.set_size_inches(6, 4)
        return path, summary, figure

    player: dict[str, Any] = {"type": "filepath", "buttons": ["download"]}  # the default adds a button to share
    with gr.Blocks(title="PS4", analytics_enabled=False) as page:
        gr.Markdown("## Take one person's voice out of a recording\nYour audio stays on this computer.")
        with gr.Row():
            with gr.Column():
                recording = gr.Audio(label="Recording", elem_id="recording", editable=False, **player)
                video = gr.UploadButton("Or use the sound of a video", size="md")  # the player refuses videos
                gr.Markdown("Mark 5 s or more of the person talking alone, or give a clip of them.")
                with gr.Row():
                    times = [_time_box(label, recording) for label in ("Start", "End")]
                clip = gr.Audio(label="Clip of the person", elem_id="clip", **player)
            with gr.Column():
                mute = gr.Checkbox(True, label="Mute what sounds like someone else")
                button = gr.Button("Extract", variant="primary")
                results = [
                    gr.Audio(label="Voice", elem_id="voice", interactive=False, **player),
                    gr.Markdown(elem_id="summary"),
                    gr.Plot(show_label=False, elem_id="spectrograms", format="png"),
                ]
        video.upload(sound_track, video, recording)
        # Old marks would enroll whoever talks at those times in the new recording.
        recording.change(lambda: ("", "", None, "", None), outputs=[*times, *results], show_progress="hidden")
        button.click(lambda: (None, "", None), outputs=results).then(extract, [recording, *times, clip, mute], results)
    return page


def _read(upload: str) -> audio.Samples:
    if audio.duration(upload) > MAX_HOURS * 3600:
        raise ValueError(f"{upload}: it is longer than the page's limit of {MAX_HOURS} hours; use `ps4 extract`")
    return audio.read(upload)


@contextmanager
def _shown(*uploads: str | None) -> Iterator[None]:
    """Show a user's mistake on the page, as text, with the uploads under their own names."""
    try:
        yield
    except (ValueError, OSError) as error:
        message = str(error)
        for upload in filter(None, uploads):
            message = message.replace(upload, Path(upload).name)
        raise gr.Error(html.escape(message), duration=None, print_exception=False) from error


def _time_box(label: str, recording: gr.Audio) -> gr.Textbox:
    def position(player: gr.Audio) -> str:  # the annotation makes Gradio pass the player's state
        minutes, seconds = divmod(round(player.playback_position, 1), 60)
        return f"{minutes:.0f}:{seconds:04.1f}"

    with gr.Column(min_width=120), gr.Group():
        box = gr.Textbox(label=label, placeholder="such as 12:03", max_lines=1)
        gr.Button(f"{label} at the playhead", size="md").click(position, recording, box, show_progress="hidden")
    return box


def _enrollment(start: str, end: str, clip: str | None) -> list[Piece]:
    times = [timeline.parse_time(text) for text in (start, end) if text and text.strip()]
    if len(times) == 1 or not (times or clip):
        raise ValueError("Mark both the start and the end of a stretch of the person alone, or give a clip of them.")
    spans = [(times[0], times[1])] if times else []
    return [*spans, clip] if clip else [*spans]
