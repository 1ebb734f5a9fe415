"""Annotated meetings in, a corpus in the REAL-PS4 layout out."""

from .building import NothingBuilt, build_corpus
from .labelling import AutoLabel
from .report import Report
from .rules import Rules

__all__ = ["AutoLabel", "NothingBuilt", "Report", "Rules", "build_corpus"]
