"""The `ps4` command. Each command's module imports the library inside its function, so that `--help` is instant."""

import typer

from .errors import reporting

app = typer.Typer(
    help="Take one person's voice out of a recording.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    with reporting():
        app(prog_name="ps4")
