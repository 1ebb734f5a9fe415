"""Train a PS4 extractor: `accelerate launch examples/train_ps4.py [--config FILE.yaml] [--KEY VALUE ...]`.

With no arguments it continues TaurenMountain/PS4 on REAL-PS4. See docs/training.md, or `--help`.
"""

from ps4_hf.cli.errors import reporting
from ps4_hf.training.parsing import parse_arguments

if __name__ == "__main__":
    with reporting():
        arguments = parse_arguments()  # first, so that a misspelt key doesn't wait for torch to load

        from accelerate import PartialState

        from ps4_hf.training.loop import train

        train(arguments)
        PartialState().destroy_process_group()
