"""`ps4 serve`."""

import time
from typing import Annotated

from typer import Option

from ..io.extras import require
from ..pretrained import DEFAULT_MODEL
from .options import Device, Model, Precision
from .startup import importing


def serve(
    model: Model = DEFAULT_MODEL,
    port: Annotated[
        int | None, Option(min=1, max=65535, metavar="N", help="[default: the first free one from 7860]")
    ] = None,
    verifier: Annotated[
        str | None, Option(metavar="ID", help="A ResNet34 or CAM++ to tell people apart. [default: the model's own]")
    ] = None,
    whisper_model: Annotated[
        str, Option(metavar="ID", help="For transcripts; loaded when the first is asked for.")
    ] = "openai/whisper-large-v3",
    language: Annotated[str | None, Option(metavar="CODE", help="For transcripts. [default: detected]")] = None,
    precision: Precision = "auto",
    device: Device = "auto",
) -> None:
    """Serve a page that turns a recording into tracks and a transcript, to this computer alone."""
    with importing():
        require("starlette", "web")
        require("uvicorn", "web")

        from ..backends.precision import resolve_device, resolve_precision
        from ..extraction.extractor import PS4Extractor
        from ..extraction.options import Options
        from ..teachers.speaker import SpeakerEncoder
        from ..web.models import Models
        from ..web.server import serving

    place = resolve_device(device)
    resolve_precision(precision, place)
    extractor = PS4Extractor.from_pretrained(model).to(place)
    encoder = SpeakerEncoder.from_pretrained(verifier).to(place) if verifier else None
    models = Models(extractor, model, whisper_model, language, Options(verifier=encoder, precision=precision))
    with serving(models, port) as url:
        print(f"Open {url} in a browser. Ctrl-C stops the page, and deletes its copies of your audio.")
        while True:
            time.sleep(3600)
