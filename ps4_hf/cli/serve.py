"""`ps4 serve`."""

import time
from typing import Annotated

from typer import Option

from ..pretrained import DEFAULT_MODEL
from .errors import quiet_transformers


def serve(
    model: Annotated[str, Option(metavar="ID", help="A Hub id, a folder, a .pt file, or mini.")] = DEFAULT_MODEL,
    port: Annotated[
        int | None, Option(min=1, max=65535, metavar="N", help="[default: the first free one from 7860]")
    ] = None,
    precision: Annotated[str, Option(metavar="P", help="auto, float32, bfloat16 or float16.")] = "auto",
    device: Annotated[str, Option(metavar="D", help="Such as cpu or cuda:1.")] = "auto",
) -> None:
    """Serve a page for extracting voices, to this computer alone."""
    from ..extras import require

    require("gradio", "web")

    from ..model.extractor import PS4Extractor
    from ..model.precision import resolve_device, resolve_precision
    from ..web import serving

    quiet_transformers()
    place = resolve_device(device)
    resolve_precision(precision, place)
    with serving(PS4Extractor.from_pretrained(model).to(place), port, precision) as url:
        print(f"Open {url} in a browser. Ctrl-C stops the page, and deletes its copies of your audio.", flush=True)
        while True:
            time.sleep(3600)
