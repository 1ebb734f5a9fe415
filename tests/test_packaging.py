"""What users install."""

import configparser
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support.pages import ROOT

from ps4_hf.io.extras import require

SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg")
CORE, EXTRAS = SETUP["options"]["install_requires"], SETUP["options.extras_require"]
SOURCE = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "ps4_hf").rglob("*.py"))


def requirements(text):
    return {canonicalize_name(found.name): found for found in map(Requirement, text.split())}


def test_the_wheel_holds_the_whole_package_and_nothing_else(tmp_path):
    """Built, as after `make demo`, in a folder that Python has left its caches in."""
    source = tmp_path / "source"
    shutil.copytree(ROOT / "ps4_hf", source / "ps4_hf", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    expected = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    configs = shutil.copytree(ROOT / "examples/configs", source / "examples/configs")
    expected |= {f"ps4_hf/configs/{path.name}" for path in configs.iterdir()}
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    for package in list(source.rglob("__init__.py")):
        (package.parent / "__pycache__").mkdir()
        (package.parent / "__pycache__" / "__init__.cpython-311.pyc").touch()
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    assert {"ps4_hf/py.typed", "ps4_hf/pretrained/mini/model.safetensors", "ps4_hf/configs/small.yaml"} < expected


def test_every_requirement_is_pinned_within_its_bounds():
    pins = requirements(re.sub("#.*", "", (ROOT / "constraints.txt").read_text()))
    for name, requirement in requirements(CORE + EXTRAS["test"]).items():
        (pin,) = pins[name].specifier
        assert pin.version in requirement.specifier, name


def test_a_gpu_image_of_last_season_is_not_upgraded():
    image = {"torch": "2.11.0", "transformers": "5.17.0", "huggingface-hub": "1.33.0", "accelerate": "1.15.0"}
    needed = requirements(CORE)
    assert [name for name, version in image.items() if version not in needed[name].specifier] == []
    assert all(requirement.specifier for requirement in needed.values())


@pytest.mark.parametrize("extra", sorted(set(EXTRAS) - {"test", "stock-datasets"}))
def test_an_extra_installs_the_modules_that_ask_for_it(extra):
    modules = set(re.findall(rf'require\("(\w+)[\w.]*", "{extra}"\)', SOURCE))
    owners = packages_distributions()
    assert modules
    for module in modules:
        assert set(map(canonicalize_name, owners[module])) & set(requirements(CORE + EXTRAS[extra])), module
    assert set(requirements(EXTRAS[extra])) <= set(requirements(EXTRAS["test"]))


def test_a_missing_module_names_a_command_that_needs_no_clone():
    with pytest.raises(ModuleNotFoundError, match="absent is not installed") as failure:
        require("absent", "onnx")
    command = re.search("`pip install (.*)`", str(failure.value))[1]
    assert requirements(command.replace('"', "")).keys() == requirements(EXTRAS["onnx"]).keys()
