import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["support.models", "support.conversations", "support.hub", "support.teacher_files"]

TESTS = Path(__file__).resolve().parent
SHARED = TESTS.parents[1] / "shared"

os.environ["PYTHONPATH"] = os.pathsep.join(map(str, [TESTS.parent, TESTS]))  # for the processes that tests start
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # for tests that import ONNX Runtime themselves
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_segmentation(request):
    """Whether the segmentation model can be had is remembered. What a test's own Hub answers stays in that test."""
    if "hub" not in request.fixturenames:
        yield
        return
    from ps4_hf.extraction import people

    people._segmentation_on.cache_clear()
    yield
    people._segmentation_on.cache_clear()


@pytest.fixture(scope="session")
def shared():
    """Reference outputs and real recordings, which are kept beside the repository."""
    if not (SHARED / "reference" / "baseline.py").is_file():  # a folder of that name may be something else
        pytest.skip("needs the reference material in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def ps4():
    """Run the `ps4` command in a process of its own."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "ps4_hf", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run
