"""`ps4 convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..pretrained import DEFAULT_MODEL
from .errors import quiet_transformers


def convert(
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="A new or empty folder.")],
    source: Annotated[str, Argument(help="A Hub id, a folder, a .pt file or an adapter.")] = DEFAULT_MODEL,
    revision: Annotated[str, Option(help="The branch, tag or commit on the Hub.")] = "main",
) -> None:
    """Turn a released checkpoint into a Hub folder with a model card."""
    from ..model import conversion

    quiet_transformers()
    conversion.convert(source, output, revision)
    print(f"{output}: {', '.join(sorted(path.name for path in output.resolve().iterdir()))}")
