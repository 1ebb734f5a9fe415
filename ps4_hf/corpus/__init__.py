"""Annotated meetings in, a corpus in the REAL-PS4 layout out."""

from .building import NothingBuilt, build_corpus
from .report import Report
from .rules import Rules

__all__ = ["NothingBuilt", "Report", "Rules", "build_corpus"]
