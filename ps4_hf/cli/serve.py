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
    precision: Precision = "auto",
    device: Device = "auto",
) -> None:
    """Serve a page for extracting voices, to this computer alone."""
    with importing():
        require("gradio", "web")

        from ..backends.precision import resolve_device, resolve_precision
        from ..extraction.extractor import PS4Extractor
        from ..web.page import serving

    place = resolve_device(device)
    resolve_precision(precision, place)
    with serving(PS4Extractor.from_pretrained(model).to(place), port, precision) as url:
        print(f"Open {url} in a browser. Ctrl-C stops the page, and deletes its copies of your audio.")
        while True:
            time.sleep(3600)
