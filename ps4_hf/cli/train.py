"""`ps4 train`, which examples/train_ps4.py runs too."""

from collections.abc import Sequence

from typer import Context

from .startup import importing

# The training arguments have a parser and a help of their own, which they share with config files.
OWN_PARSER = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def train(context: Context) -> None:
    """Train or fine-tune a model."""
    run_training(context.args, "ps4 train")


def run_training(argv: Sequence[str] | None = None, program: str | None = None) -> None:
    from ..training.parsing import parse_arguments

    arguments = parse_arguments(argv, program)  # first, so that a misspelt key doesn't wait for torch to load
    with importing():
        from accelerate import PartialState

        from ..training import loop

    loop.train(arguments)
    PartialState().destroy_process_group()
