"""docs/architecture.md against the code."""

import ast
import re
from importlib.util import resolve_name

import pytest
from support.pages import ROOT

from ps4_hf.evaluation.published import DEV_PAIRS, PAPER_ROWS

PACKAGE = ROOT / "ps4_hf"
HANDOVER = ("model/extractor.py", "extraction")  # PS4Extractor.extract


def table(heading):
    """The cells of the first table under a heading."""
    section = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split(f"# {heading}\n")[1]
    lines = re.search(r"(?m)(^\|.*\n)+", section)[0].splitlines()[2:]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def quoted(cell):
    return re.findall("`(.+?)`", cell)


def parse(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def imported(node, package):
    """The full names that are imported at run time, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child, package)


def test_imports_point_up_the_layout():
    order = [name.removesuffix(".py").removesuffix("/") for row in table("Layout") for name in quoted(row[0])]
    files = [path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py")]
    owners = {file: file.parts[0].removesuffix(".py") for file in files if not file.parts[0].startswith("__")}
    assert set(order) == set(owners.values())
    downward = set()
    for file, owner in owners.items():
        allowed = {*order[: order.index(owner) + 1], "__version__"}
        for name in imported(parse(PACKAGE / file), ".".join(["ps4_hf", *file.parts[:-1]])):
            if name.startswith("ps4_hf.") and (target := name.split(".")[1]) not in allowed:
                downward.add((file.as_posix(), target))
    assert downward == {HANDOVER}


@pytest.mark.parametrize(("column", "folder"), [(1, PACKAGE), (2, ROOT / "tests")], ids=["code", "tests"])
def test_the_papers_table_names_what_exists(column, folder):
    for row in table("The paper in the code"):
        assert quoted(row[column]), row[0]
        for file, name in (entry.split("::") for entry in quoted(row[column])):
            assert name in {getattr(node, "name", None) for node in parse(folder / file).body}, file


def test_table_one_is_the_one_that_reports_show():
    pairs = DEV_PAIRS | {None: sum(DEV_PAIRS.values())}
    assert table("Checking us against Table I") == [
        [corpus or "Overall", f"{pairs[corpus]:,}", *(f"{score:.3f}" for score in scores)]
        for corpus, scores in PAPER_ROWS.items()
    ]
