"""Train a PS4 extractor: `accelerate launch examples/train_ps4.py [--config FILE.yaml] [--KEY VALUE ...]`."""

from ps4_hf.cli.errors import reporting
from ps4_hf.training.arguments import parse_arguments
from ps4_hf.training.loop import train

if __name__ == "__main__":
    with reporting():
        train(parse_arguments())
