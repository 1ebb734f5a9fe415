"""Users' text files and tables in; text files and CSV reports out."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from .files import atomic

MAX_BYTES = 512 << 20  # the largest table of REAL-PS4 has about 15 MB
SEPARATORS = ",\t;|"
HEADER_ROWS = 20  # titles and notes may come first
TOTALS = ("total", "totals", "grand total", "sum")  # how a spreadsheet's closing row starts
FORMULA_STARTS = ("=", "+", "-", "@")
GUARD = re.compile(rf"\A'(?=[{re.escape(''.join(FORMULA_STARTS))}])")  # what `write_table` puts before them
QUOTED_TSV_CELL = re.compile(r'(?:^|\t)"(?:[^"\t]|"")*+"(?=\t|$)', re.MULTILINE)


class MissingColumn(ValueError):
    """A table is not of the kind that was asked for."""


@dataclass(frozen=True)
class Table:
    """Cells as text without surrounding spaces. Iterating yields `(line, {column: cell})`."""

    path: str
    columns: list[str]
    rows: list[list[str]]
    lines: list[int]  # where each row starts in the file, from 1

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        for line, row in zip(self.lines, self.rows, strict=True):
            yield line, dict(zip(self.columns, row, strict=True))

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> list[str]:
        index = self.columns.index(name)
        return [row[index] for row in self.rows]


def read_text(path: str | os.PathLike[str]) -> str:
    """A text file in UTF-8, or in UTF-16 as Praat and Excel write it, with every line end as a line feed."""
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise ValueError(f"{path}: it is larger than the limit of {MAX_BYTES >> 20} MB for a text file")
        data = file.read(MAX_BYTES)
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: it is not UTF-8 text; save it as UTF-8") from error
    if "\0" in text:
        raise ValueError(f"{path}: it is not UTF-8 text; save it as UTF-8")
    return text


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 with line feeds, on any system."""
    with atomic(path) as partial:
        partial.write_bytes(text.encode())


def read_table(
    path: str | os.PathLike[str], required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> Table:
    """Read a CSV or TSV file as people and spreadsheets save it.

    The header is the first row that, by one of the `SEPARATORS`, names every `required` column. Column names come out
    in lower case with underscores, and are then renamed by `aliases`. Empty rows, repeated headers and a
    closing row of totals are skipped.

    Raises:
        ValueError: A column is missing or doubled, or a row doesn't fit the header. The message names file and line.
    """
    text = read_text(path)
    separator, header_line, header = _header(str(path), text, required, aliases or {})
    names = _names(header, aliases or {})
    doubled = [name for name in names if name and names.count(name) > 1]
    if doubled:
        raise ValueError(f"{path}, line {header_line}: there are two columns for {doubled[0]}")
    named = [index for index, name in enumerate(names) if name]
    guarded = any(f"'{start}" in text for start in FORMULA_STARTS)
    rows, lines = [], []
    for line, row in _rows(str(path), text, separator):
        if line <= header_line or not any(row) or row == header:
            continue
        if len(row) > len(names) and any(row[len(names) :]):
            raise ValueError(
                f"{path}, line {line}: {len(row)} cells, but the header has {len(names)}; "
                f"put text that holds {separator!r} in double quotes"
            )
        if len(row) != len(named) or len(named) != len(names):
            row = [row[index] if index < len(row) else "" for index in named]
        rows.append([GUARD.sub("", cell) for cell in row] if guarded else row)
        lines.append(line)
    if rows and _ends_in_totals(rows):
        del rows[-1], lines[-1]
    return Table(str(path), [names[index] for index in named], rows, lines)


def _ends_in_totals(rows: list[list[str]]) -> bool:
    """A label beside numbers. The word "total" in a list of words, or a speaker called Sum, is data."""
    label, *others = [cell for cell in rows[-1] if cell] or [""]
    if label.casefold().rstrip(":") not in TOTALS or any(map(str.isalpha, "".join(others))):
        return False
    column = rows[-1].index(label)
    return not any(row[column] == label for row in rows[:-1])


def _names(header: list[str], aliases: Mapping[str, str]) -> list[str]:
    names = [re.sub(r"[\W_]+", "_", cell.casefold()).strip("_") for cell in header]
    return [aliases[name] if name in aliases and aliases[name] not in names else name for name in names]


def _header(path: str, text: str, required: Sequence[str], aliases: Mapping[str, str]) -> tuple[str, int, list[str]]:
    """The separator, and the header's line and cells."""
    filled_lines = ((number, line) for number, line in enumerate(io.StringIO(text), 1) if line.strip())
    head = list(islice(filled_lines, HEADER_ROWS))
    if not head:
        raise ValueError(f"{path}: the file is empty")
    missing = list(required)
    for number, line in head:
        # With one required column, several separators may fit: the one that finds the most columns is the file's.
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
            header = [cell.strip() for cell in cells]
            names = _names(header, aliases)
            lacking = [name for name in required if name not in names]
            if not lacking:
                return separator, number, header
            missing = min(missing, lacking, key=len)
    raise MissingColumn(
        f"{path}: no column is named {' or '.join(missing)}; the header must name {', '.join(required)}"
    )


def _rows(path: str, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = text.split("\n")
    # Tab-separated files are often written without quoting, so there a quote may be just a character of the text.
    has_stray_quotes = separator == "\t" and re.search(r'(?m)(?:^|\t)"', QUOTED_TSV_CELL.sub("", text))
    quotechar = None if has_stray_quotes else '"'
    # The last line lets an unclosed quote show, which would otherwise swallow the rows below it.
    ended = (line + "\n" for line in [*lines, ""])
    reader = csv.reader(ended, delimiter=separator, quotechar=quotechar, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if reader.line_num > line:
                _check_quotes(lines[line - 1 : reader.line_num], separator)
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: a double quote is not closed, or a cell is too long") from error


def _check_quotes(lines: list[str], separator: str) -> None:
    """A row over several lines is either a properly quoted cell, or stray quotes that would hide rows."""
    next(csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True))


def write_table(path: str | os.PathLike[str], columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a CSV file. `None` and absent keys become empty cells.

    Text that a spreadsheet would run as a formula gains a leading apostrophe, which `read_table` removes.
    """
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        for row in rows:
            writer.writerow(_inert(row.get(column)) for column in columns)


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")  # the writer quotes only its own line end
    return "'" + cell if cell.lstrip().startswith(FORMULA_STARTS) else cell
