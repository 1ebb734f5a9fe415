"""`ps4 convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..io.files import check_parent
from ..pretrained import DEFAULT_MODEL
from .startup import importing


def convert(
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="A new or empty folder.")],
    source: Annotated[str, Argument(help="A Hub id, a folder, a .pt file, an adapter, or mini.")] = DEFAULT_MODEL,
    revision: Annotated[str, Option(help="The branch, tag or commit on the Hub.")] = "main",
) -> None:
    """Write a model as a Hub folder with a card. transformers opens it without this package."""
    check_parent(output.resolve())

    with importing():
        from safetensors import SafetensorError

        from ..export import conversion

    try:
        conversion.convert(source, output, revision)
    except SafetensorError as error:  # its way of saying that the disk is full
        raise OSError(f"{output}: {error}") from error
    print(f"{output}: the model, its code and its card")
