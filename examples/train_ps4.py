"""Train a PS4 extractor: `accelerate launch examples/train_ps4.py [--config FILE.yaml] [--KEY VALUE ...]`.

With no arguments it continues TaurenMountain/PS4 on REAL-PS4. See docs/training.md, or `--help`.
"""

from ps4_hf.cli.errors import reporting
from ps4_hf.cli.train import run_training

if __name__ == "__main__":
    with reporting():
        run_training()
