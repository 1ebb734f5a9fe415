"""What the package bundles: the small model, and the synthesized voices of the demo."""

from pathlib import Path

DEFAULT_MODEL = "TaurenMountain/PS4"
MINI = "mini"
MINI_FOLDER = Path(__file__).parent / MINI
VOICES_FOLDER = Path(__file__).parent / "voices"
