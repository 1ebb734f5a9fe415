"""The options that several commands have."""

from pathlib import Path
from typing import Annotated

from typer import Option

PIPE = Path("-")  # standard input or output

Model = Annotated[str, Option(metavar="ID", help="A Hub id, a folder, a .pt file, or mini.")]
Precision = Annotated[str, Option(metavar="P", help="auto, float32, bfloat16, float16 or int8.")]
Device = Annotated[str, Option(metavar="D", help="Such as cpu or cuda:1.")]
