"""What the command and the package import, and when."""

import gc
import os
import signal
import subprocess
import sys

import pytest
from support.models import ENROLLMENT

import ps4_hf

UNUSED_BY_EXTRACTION = [
    *["datasets", "lhotse", "librosa", "matplotlib", "onnxruntime", "pandas", "peft", "pyarrow", "sklearn"],
    *["scipy.signal", "scipy.stats", "starlette", "transformers.models.whisper", "transformers.trainer"],
    *[f"ps4_hf.{name}" for name in ("corpus", "data", "evaluation", "export", "training", "web")],
    "ps4_hf.extraction.transcription",
]


def test_help_loads_no_heavy_library():
    script = "import sys, ps4_hf.cli; print({'torch', 'numpy', 'transformers', 'datasets', 'av'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_version(ps4):
    result = ps4("--version")
    assert (result.returncode, result.stdout) == (0, f"ps4-hf {ps4_hf.__version__}\n")


def test_extraction_imports_nothing_that_it_does_not_use(tmp_path):
    """What any transformers model brings along differs between versions, and can't be helped."""
    script = """
import sys
from ps4_hf.cli import app
from ps4_hf.cli.startup import importing
with importing():
    from transformers import PreTrainedModel
unavoidable = set(sys.modules)
clip, output = sys.argv[1:]
app(["extract", clip, "--enroll", clip, "--model", "mini", "-o", output], standalone_mode=False)
print(*set(sys.modules) - unavoidable)
from ps4_hf import PS4Extractor
PS4Extractor.from_pretrained("mini").stream(clip)
print(*set(sys.modules) - unavoidable)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, ENROLLMENT, tmp_path / "voice.wav"], text=True)
    by_the_command, by_python_too = (set(line.split()) for line in printed.splitlines()[-2:])
    assert "ps4_hf.extraction.tracks" in by_the_command and "transformers.pipelines" not in by_the_command
    assert by_python_too & set(UNUSED_BY_EXTRACTION) == set()


@pytest.mark.parametrize("is_enabled", [False, True])
def test_the_garbage_collector_is_left_as_it_was(is_enabled):
    if not is_enabled:
        gc.disable()
    try:
        assert ps4_hf.Options and gc.isenabled() == is_enabled
    finally:
        gc.enable()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_during_the_imports_cannot_be_lost():
    script = """
import signal
from ps4_hf.cli.startup import importing
signal.signal(signal.SIGINT, signal.default_int_handler)
with importing():
    try:
        signal.raise_signal(signal.SIGINT)
    except BaseException as error:
        raise ImportError("as a compiled module would say") from error
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (result.returncode, result.stderr) == (-signal.SIGINT, b"")
