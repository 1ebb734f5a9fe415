"""The manual's pages, taken apart by a Markdown parser."""

import re
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/*.md", "model_card/*.md")
    for path in sorted(ROOT.glob(pattern))
]


def tokens(page, *kinds):
    """The page's tokens of these kinds, in order, those inside paragraphs and tables included."""
    blocks = MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ())) if token.type in kinds]


def links(page):
    return [token.attrs.get("href") or token.attrs["src"] for token in tokens(page, "link_open", "image")]


def anchors(page):
    """As GitHub makes them of the headings."""
    found = tokens(page, "heading_open", "inline")
    titles = [title.content for opening, title in pairwise(found) if opening.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
