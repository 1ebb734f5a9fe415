"""The `ps4` command. Each command's module imports the library inside its function, so that `--help` is instant."""

import sys
from typing import Annotated

import typer

from .. import __version__
from . import ablate, convert, corpus, dataset, demo, evaluate, export, extract, serve, train
from .errors import reporting
from .startup import expand_path

app = typer.Typer(
    help="Take one person's voice out of a recording.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo.demo, extract.extract, evaluate.evaluate, convert.convert, export.export, serve.serve):
    app.command()(command)
app.command(context_settings=train.OWN_PARSER)(train.train)
app.command(context_settings=ablate.PASSING_ON)(ablate.ablate)
app.add_typer(corpus.app, name="corpus")
app.add_typer(dataset.app, name="dataset")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"ps4-hf {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    with reporting():
        sys.argv[1:] = map(expand_path, sys.argv[1:])  # in place, so that on Windows Typer still expands wildcards
        app(prog_name="ps4")
