"""Text tables: CSV with any usual separator, and KANN's .knd. PyArrow does the parsing."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from glassnet.data.readers.layout import Layout, Row, find_layout, find_separator, records
from glassnet.data.schema import Options, Schema
from glassnet.data.source import decode
from glassnet.data.table import MISSING, ROW_NAME, Column, Table
from glassnet.errors import DataError

_WIDE = 100  # columns; beyond this, float64 would cost too much memory
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


def read_delimited(content: bytes, source: str, options: Options, schema: Schema, knd: bool) -> Table:
    if not content.isascii():
        content = decode(content, source).encode()
    if b"\r" in content and b"\n" not in content[: 2**20].rstrip(b"\n"):
        content = content.replace(b"\r", b"\n")
    try:
        separator = "\t" if knd else find_separator(content)
        if separator == " ":
            content, separator = b"\n".join(b",".join(line.split()) for line in content.splitlines()), ","
        content = _blank_out_empty_rows(content, separator)
        try:
            layout = find_layout(content, separator, source, options, schema)
            knd = knd or (separator == "\t" and bool(layout.header and re.match(r"#\S", layout.header[0])))
            table = _read_rows(content, source, layout, knd)
        except DataError:
            _check_quotes_close(content, separator, source)
            raise
        if b'"' in content and layout.lines_before_rows + len(table) <= content.count(b"\n", 0, -1):  # rows < lines
            _check_quotes_close(content, separator, source)
        return table
    except csv.Error as error:
        raise DataError(f"{source}: expected a table, but a quote may be left open ({error})") from None


def _quoted_cell(separator: str) -> bytes:
    """A pattern for it, closed or not. A quote opens a cell only at the cell's start, and `""` stays inside."""
    return rb'"(?<![^\r\n%s]")(?:[^"]++|"")*+"?' % re.escape(separator.encode())


def _check_quotes_close(content: bytes, separator: str, source: str) -> None:
    """The engine would take all up to the next quote for one cell. One that spans lines must end with its quote."""
    if b'"' in content:
        edge = rb"\r\n%s" % re.escape(separator.encode())
        cell = rb'"(?:[^"\n]++|"")*+"|"(?:[^"]++|"")*+"(?= *+(?:[%s]|\Z))' % edge
        sound = re.match(rb'(?:[^"]++|(?<=[^%s])"|%s)*+' % (edge, cell), content)
        if sound and sound.end() < len(content):
            line = content.count(b"\n", 0, sound.end()) + 1
            raise DataError(f"{source}, line {line}: a quote is left open; close or remove it")


def _blank_out_empty_rows(content: bytes, separator: str) -> bytes:
    """Rows of empty cells, and comments, become the empty lines that the engine passes over."""
    mark, quoted = re.escape(separator.encode()), _quoted_cell(separator)
    cells_and_marks = re.finditer(rb"%s|(?P<mark>%s)" % (quoted, mark), content)
    has_columns = separator.encode() in content and any(found["mark"] for found in cells_and_marks)
    comment = rb"|#[^\r\n%s]*" % mark if has_columns else b""
    empty = rb'(?:(?:[ \t%s]|"[ \t]*"(?!"))++%s)(?=[\r\n]|\Z)' % (mark, comment)
    if first := re.match(empty, content):
        content = content[first.end() :]
    if b'"' not in content:
        return re.sub(rb"\n" + empty, b"\n", content)
    if not re.search(rb"\n" + empty, content):  # which spares stepping over each quoted cell
        return content
    return re.sub(rb"(?P<cell>%s)|(?P<end>\n)%s" % (quoted, empty), rb"\g<cell>\g<end>", content)


def _read_rows(content: bytes, source: str, layout: Layout, knd: bool) -> Table:
    def rows() -> Iterator[tuple[int, Row]]:
        found = records(content, layout.separator)
        return ((line, cells) for line, _, cells in found if line > layout.lines_before_rows)

    def place(row: int) -> str:  # the engine keeps no line numbers, so only an error pays for them
        return f"{source}, line {next(islice(rows(), row, None))[0]}"

    if next(rows(), None) is None:
        raise DataError(f"{source}: expected rows of data, found only a header")
    names = _column_names(layout, source)
    as_text = [not numeric or bool(ROW_NAME.fullmatch(name)) for name, numeric in zip(names, layout.numeric)]
    as_text[0] |= knd
    try:
        parsed = _parse(content, layout, as_text)
    except pa.ArrowInvalid as error:
        _check_widths(rows(), len(names), source)
        raise DataError(f"{source}: expected a table ({error})") from None

    row_names = parsed[0].to_pylist() if knd else None
    columns = [_column(name, cells, place, layout) for name, cells in list(zip(names, parsed))[knd:]]
    while columns and not (layout.header and columns[-1].name) and columns[-1].missing.all():
        columns.pop()  # a separator at the end of each row
    if not columns:
        raise DataError(f"{source}: expected columns of data, found none")
    _check_no_totals(columns)
    return Table(source, columns, row_names=row_names, has_header=bool(layout.header), may_hold_targets=not knd)


def _column_names(layout: Layout, source: str) -> list[str]:
    width = len(layout.numeric)
    if layout.header is None:
        return [str(position + 1) for position in range(width)]
    if len(layout.header) != width:
        raise DataError(
            f"{source}, line {layout.lines_before_rows}: the header has {len(layout.header)} cells, "
            f"but the rows have {width}"
        )
    names = [layout.header[0].lstrip("# "), *layout.header[1:]]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise DataError(f"{source}, line {layout.lines_before_rows}: {count} columns are named {name!r}")
    return names


def _parse(content: bytes, layout: Layout, as_text: list[bool]) -> list[pa.ChunkedArray]:
    """Bytes are the fastest and smallest numbers. Where no numeric type fits, text keeps the bad cell."""
    # The engine's threads may release their input late. Were it Python's, that could abort a process as it exits.
    buffer = pa.allocate_buffer(len(content))
    memoryview(buffer).cast("B")[:] = content

    def attempt(number: pa.DataType) -> pa.Table:
        types = {str(i): pa.string() if is_text else number for i, is_text in enumerate(as_text)}
        return pyarrow.csv.read_csv(
            buffer,
            pyarrow.csv.ReadOptions(column_names=list(types), skip_rows=layout.lines_before_rows, block_size=2**22),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=b'"' in content),
            pyarrow.csv.ConvertOptions(
                column_types=types, null_values=list(MISSING), decimal_point=layout.decimal_mark
            ),
        )

    real = pa.float32() if len(as_text) > _WIDE else pa.float64()
    for number in (pa.uint8(), real):
        with suppress(pa.ArrowInvalid):
            return attempt(number).columns
    columns = attempt(pa.string()).columns
    for position, is_text in enumerate(as_text):
        if not is_text and layout.decimal_mark == ".":
            with suppress(pa.ArrowInvalid):
                columns[position] = columns[position].cast(real)
    return columns


def _column(name: str, cells: pa.ChunkedArray, place: Callable[[int], str], layout: Layout) -> Column:
    if cells.type != pa.string():
        return Column(name, cells.to_numpy(), place)
    coded = cells.combine_chunks().dictionary_encode()
    words = np.asarray(coded.dictionary).tolist()
    return Column.of_words(name, words, coded.indices.to_numpy(), place, layout.decimal_mark)


def _check_widths(rows: Iterator[tuple[int, Row]], width: int, source: str) -> None:
    for line, cells in rows:
        if len(cells) != width:
            raise DataError(
                f"{source}, line {line}: expected {width} cells, got {len(cells)}; "
                "correct or remove the line, and quote any cell that holds the separator"
            ) from None


def _check_no_totals(columns: list[Column]) -> None:
    for column in columns:
        last = column.cells[-1]
        if isinstance(last, str) and _TOTAL.fullmatch(last) and (column.cells == last).sum() == 1:
            raise column.error(len(column.cells) - 1, f"expected a sample, got {last!r}; remove the totals row")
