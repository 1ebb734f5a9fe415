"""The released model and dataset by name, and what the package bundles: the small model and the demo's voices."""

from pathlib import Path

DEFAULT_MODEL = "TaurenMountain/PS4"
RELEASED_FILE = "checkpoint_epoch037.pt"  # its weights
DEFAULT_DATASET = "TaurenMountain/REAL-PS4"
MINI = "mini"
MINI_ID = "mini@d63e7bcfb7fcfb45"  # with the digest of its weights. Adapters record this, which no folder can shadow
MINI_FOLDER = Path(__file__).parent / MINI
VOICES_FOLDER = Path(__file__).parent / "voices"
