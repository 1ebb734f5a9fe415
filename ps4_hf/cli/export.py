"""`ps4 export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..io.extras import require
from ..io.files import check_output
from ..pretrained import DEFAULT_MODEL
from .options import Model
from .startup import importing


def export(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The .onnx file to write.")],
    model: Model = DEFAULT_MODEL,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Write the network as ONNX, for audio of any length, and check it against PyTorch."""
    if output.suffix.lower() != ".onnx":
        raise ValueError(f"{output}: the output must be a file whose name ends in .onnx")
    check_output(output, overwrite)

    with importing():
        from ..export.onnx import export_onnx
        from ..extraction.extractor import PS4Extractor

        require("onnxruntime", "onnx")  # a missing one shows before a model is downloaded

    agreement = export_onnx(PS4Extractor.from_pretrained(model), output)
    print(f"{output}: {output.stat().st_size / 1e6:.1f} MB; it agrees with PyTorch to {agreement:.0f} dB")
