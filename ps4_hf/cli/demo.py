"""`ps4 demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..io.files import check_output
from ..pretrained import MINI
from .startup import importing

OWN_FOLDER = Path("ps4-demo")


def demo(
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="For the audio and picture.")] = OWN_FOLDER,
    overwrite: Annotated[bool, Option("--overwrite", help=f"Replace files outside {OWN_FOLDER} too.")] = False,
) -> None:
    """Mix two synthesized voices and take them apart again, offline."""
    with importing():
        from ..extraction.extractor import PS4Extractor
        from .demo_voices import FILES, run_demo

    for name in FILES:
        check_output(output / name, overwrite or output == OWN_FOLDER)
    print(f"Two synthesized voices talk at once; {MINI}, the small bundled model, extracts each.")
    for name, (before, after) in run_demo(PS4Extractor.from_pretrained(MINI), output).items():
        print(f"  {name:9} SI-SDR {before:4.1f} dB -> {after:4.1f} dB, a gain of {after - before:.1f} dB")
    print(f"In {output}: {', '.join(FILES)}")
