"""The packages. The rest is in setup.cfg, which can't put the example configs into the wheel."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["ps4_hf*"]), "ps4_hf.configs"],
    package_dir={"ps4_hf.configs": "examples/configs"},
)
