"""FASTA files, as tables of a sequence and a label."""

import re

from glassnet.data.source import decode
from glassnet.data.table import Column, Table
from glassnet.errors import DataError

SUFFIXES = {".fa", ".fasta", ".fna", ".faa", ".fas"}
START = re.compile(rb"(\xef\xbb\xbf)?\s*>")

_TITLE = re.compile(r">\s*(?P<name>\S*)\s*(?P<rest>.*)")
_LABEL_FIELD = re.compile(r"\b(?:label|class|target)=([^\s|\]]+)", re.IGNORECASE)


def read_fasta(content: bytes, source: str) -> Table:
    """A title is `>name`, `>name label`, or holds a field `label=...`."""
    titles: list[re.Match[str]] = []
    lines: list[int] = []
    pieces: list[list[str]] = []
    for number, line in enumerate(map(str.strip, decode(content, source).splitlines()), 1):
        if title := _TITLE.match(line):
            titles.append(title)
            lines.append(number)
            pieces.append([])
        elif line and not line.startswith(";"):
            if not pieces:
                raise DataError(f"{source}, line {number}: expected a title that starts with '>', got {line[:40]!r}")
            pieces[-1].append(line)
    if not titles:
        raise DataError(f"{source}: expected sequences, found only comments")

    def place(row: int) -> str:
        return f"{source}, line {lines[row]}"

    columns = [Column.of_text("sequence", ["".join(piece) for piece in pieces], place)]
    labels = [field[1] if (field := _LABEL_FIELD.search(title[0])) else title["rest"] for title in titles]
    if any(labels):
        columns.append(Column.of_text("target", labels, place))
    names = [title["name"] for title in titles]
    return Table(source, columns, row_names=names, may_hold_targets=any(labels))
