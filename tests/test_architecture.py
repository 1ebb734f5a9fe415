"""docs/architecture.md against the code."""

import ast
import re

import pytest
from support.pages import ROOT

PACKAGE = ROOT / "ps4_hf"


def table(heading):
    """The cells of the first table under a heading."""
    section = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split(f"# {heading}\n")[1]
    lines = re.search(r"(?m)(^\|.*\n)+", section)[0].splitlines()[2:]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def quoted(cell):
    return re.findall("`(.+?)`", cell)


def parse(path):
    return ast.parse(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(("column", "folder"), [(1, PACKAGE), (2, ROOT / "tests")], ids=["code", "tests"])
def test_the_papers_table_names_what_exists(column, folder):
    for row in table("The paper in the code"):
        assert quoted(row[column]), row[0]
        for file, name in (entry.split("::") for entry in quoted(row[column])):
            assert name in {getattr(node, "name", None) for node in parse(folder / file).body}, file
