"""How a text table is laid out: its separator, its decimal mark, its header and where its rows start."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, starmap

from glassnet.data.schema import Options, Schema
from glassnet.data.table import (
    MISSING,
    NUCLEOTIDES,
    NUMBER_IN_ANY_STYLE,
    SEQUENCE_NAME,
    TARGET_NAME,
    clean,
)
from glassnet.errors import DataError

SEPARATORS = "\t;|,"  # a tie goes to the earlier: "1,5;2,5" has two cells
_ROWS_EXAMINED = 50
_DECIMAL_COMMA = re.compile(r"[-+]?(?![1-9]\d{0,2},\d{3}$)[\d. ]*,\d+(e[-+]?\d+)?", re.IGNORECASE)

Row = list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal_mark: str
    header: Row | None
    lines_before_rows: int
    numeric: list[bool]  # for each column, as far as the first rows tell


class _Clues:
    """What the options, the training file and the rest of this file tell about the cells of a first row."""

    def __init__(self, content: bytes, separator: str, options: Options, schema: Schema) -> None:
        self.content, self.separator = content, separator
        names = [*(options.target or ()), *options.ignore, *schema.layout]
        self.names = {clean(name).casefold() for name in names if not _is_number(name)}
        self.values = {word.casefold() for words in (schema.classes, *schema.categories.values()) for word in words}
        self.expects_bare_texts = schema.kind == "sequences" and bool(schema.layout) and not schema.named

    def is_name(self, cell: str, below: Sequence[str]) -> bool:
        """Words such as "target" and "protein" name columns, but classes too."""
        if cell.casefold() in self.values:
            return False
        if cell.casefold() in self.names:
            return True
        if SEQUENCE_NAME.fullmatch(cell):
            return len(set(below)) == len(below) or _mostly(
                below, lambda other: _is_sequence(other) or _is_protein(other)
            )
        return bool(TARGET_NAME.fullmatch(cell)) and (_mostly(below, _is_number) or not self._recurs(cell))

    def _recurs(self, cell: str) -> bool:
        word, edge = re.escape(cell.encode()), rb'[^\r\n"%s]' % re.escape(self.separator.encode())
        return any(islice(re.finditer(rb"%s(?<!%s%s)(?!%s)" % (word, edge, word, edge), self.content), 1, None))


def records(content: bytes, separator: str) -> Iterator[tuple[int, int, Row]]:
    """The first line, last line and cells of each row that is not empty."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace", newline="")
    reader = csv.reader(text, delimiter=separator)
    first = 1
    for cells in reader:
        if cells:
            yield first, reader.line_num, cells
        first = reader.line_num + 1


def find_separator(content: bytes) -> str:
    """The one that cuts the most rows into the same number of cells. Spaces may separate numbers."""
    scores = {}
    for separator in SEPARATORS:
        rows = [cells for *_, cells in islice(records(content, separator), _ROWS_EXAMINED)]
        if rows and (width := _usual_width(rows)) > 1:
            scores[separator] = sum(len(row) == width for row in rows)
    if scores:
        return max(scores, key=scores.__getitem__)
    words = rows[-1][0].split() if rows else []
    return " " if sum(map(_is_number, words)) > 1 else ","


def find_layout(content: bytes, separator: str, source: str, options: Options, schema: Schema) -> Layout:
    head = list(islice(records(content, separator), _ROWS_EXAMINED))
    rows = [[clean(cell) for cell in cells] for *_, cells in head]
    if not rows:
        raise DataError(f"{source}: expected data, but the file is empty")
    width = _usual_width(rows)
    full = [row for row in rows if len(row) == width]
    columns = list(zip(*full[len(full) // 2 :]))
    numeric = [_mostly(column, _is_number) for column in columns]
    typed = [number or _mostly(column, _is_sequence) for number, column in zip(numeric, columns)]

    top = next((i for i, row in enumerate(rows) if not _is_title(row, width)), 0)
    if (header := options.header) is None:
        clues = _Clues(content, separator, options, schema)
        header = _is_header(rows[top], rows[top + 1 :], typed, clues, f"{source}, line {head[top][0]}")
    if not header:  # with no header to vouch for it, a line above that holds numbers may be a damaged row
        top = next((i for i, row in enumerate(rows[:top]) if any(map(_is_number, row))), top)
    body = rows[top + header :]
    has_commas = separator != "," and any(_DECIMAL_COMMA.fullmatch(cell) for row in body for cell in row)
    return Layout(
        separator,
        "," if has_commas else ".",
        _fill_header(rows[top], width, full[-1]) if header else None,
        head[top][1] if header else head[top][0] - 1,
        numeric,
    )


def _usual_width(rows: list[Row]) -> int:
    """Later rows break a tie, since titles come first."""
    widths = Counter(len(row) for row in reversed(rows) if not row[0].startswith("# ") or row is rows[-1])
    return widths.most_common(1)[0][0]


def _is_number(cell: str) -> bool:
    return bool(NUMBER_IN_ANY_STYLE.fullmatch(cell))


def _is_sequence(cell: str) -> bool:
    return len(cell) >= 4 and bool(NUCLEOTIDES.fullmatch(cell))


def _is_protein(cell: str) -> bool:
    return len(cell) >= 8 and cell.isupper()


def _mostly(cells: Sequence[str], test: Callable[[str], bool]) -> bool:
    present = [cell for cell in cells if cell not in MISSING][-7:]
    return 2 * sum(map(test, present)) > len(present)


def _is_title(row: Row, width: int) -> bool:
    """A spreadsheet pads a title, or a line such as "Exported,today", to the table's width."""
    if len(row) == width:
        return not any(row[2:] if width > 3 else row[1:]) and width > 1 and not _is_number(row[0])
    return len(row) < width and not (len(row) == width - 1 > 2)


def _is_header(row: Row, below: list[Row], typed: list[bool], clues: _Clues, place: str) -> bool:
    columns = list(zip(*(other for other in below if len(other) == len(row)))) or [()] * len(row)
    fresh = [(cell, column) for cell, column in zip(row, columns) if cell not in column]
    only_one_marked = row[0].startswith("#") and not any(cell.startswith("#") for cell in columns[0])
    if (only_one_marked and not typed[0] and not clues.expects_bare_texts) or any(starmap(clues.is_name, fresh)):
        return True
    counted = row[1:] if not row[0] else row
    if len(counted) > 2 and counted == [str(i) for i in range(len(counted))]:  # as pandas names columns
        if not row[0] or len(row) >= 10 or any("." in cell for other in below for cell in other[:2]):
            return True
        raise DataError(f"{place}: {','.join(row)} may be column numbers or data; give --header or --no-header")
    if any(typed) and below:
        cells = [cell for cell, is_typed in zip(row[::-1], typed[::-1]) if is_typed and cell not in MISSING]
        return 2 * sum(not _is_number(cell) and not _is_sequence(cell) for cell in cells) > len(cells)
    has_value = any(_is_number(cell) or _is_sequence(cell) or cell.casefold() in clues.values for cell in row)
    return len(fresh) == len(row) and not has_value and not clues.expects_bare_texts


def _fill_header(header: Row, width: int, row: Row) -> Row:
    """R leaves out the name above its row names, and some exports end only their rows with a separator."""
    if len(header) == width - 1:
        return ["", *header] if row[-1] else [*header, ""]
    return header[:width] if not any(header[width:]) else header
