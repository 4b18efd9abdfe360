"""Which of a table's columns are inputs, which are targets, and which only name the rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from glassnet.data.digits import PIXELS
from glassnet.data.schema import Options, Schema
from glassnet.data.table import (
    FEW_ROWS,
    NUCLEOTIDES,
    ROW_NAME,
    SEQUENCE_NAME,
    TARGET_NAME,
    Column,
    Table,
    listing,
)
from glassnet.data.targets import looks_like_classes
from glassnet.errors import DataError

_PIXEL_NAME = re.compile(r"(pixel|pix|px|p)[ _]?\d+|\d+x\d+", re.IGNORECASE)


@dataclass
class Roles:
    inputs: list[Column]
    targets: list[Column]
    row_names: Column | None = None
    is_sequence: bool = False


def assign_roles(table: Table, options: Options, schema: Schema) -> Roles:
    if table.array is not None:
        if not schema.kind and (options.ignore or options.sequence):
            flag = "--ignore" if options.ignore else "--sequence"
            raise DataError(f"{table.source}: holds its inputs as one array, so {flag} has no column to name")
        named = [table.find(name) for name in options.target or ()]
        return Roles([], table.columns if options.target is None else named)
    return _match(table, options, schema) if schema.columns else _infer(table, options, schema)


def row_identifiers(table: Table, columns: list[Column]) -> list[Column]:
    return [column for column in columns if _identifies_rows(column, table)]


def _match(table: Table, options: Options, schema: Schema) -> Roles:
    """The columns that a model was trained on: by name, or by position where either file has no header."""
    is_sequence = schema.kind == "sequences"
    if is_sequence and not (table.has_header and table.get(schema.columns[0])):
        return _infer(table, options, schema)
    if options.sequence and not (is_sequence and table.find(options.sequence) is table.get(schema.columns[0])):
        return _infer(table, options, schema)
    width = len(table.columns)
    if not (table.has_header and schema.named):
        table = _named_by_position(table, options, schema)
    ignored = options.ignore if len(table.columns) == width else ()  # else they are gone already
    if absent := [name for name in schema.columns if not table.get(name)]:
        found = listing(column.name for column in table.columns)
        raise DataError(f"{table.source}: lacks the model's columns {listing(absent)}; it has {found}")
    inputs = [table.find(name) for name in schema.columns]
    if options.target is None or not table.has_header:
        targets = [column for name in schema.targets if (column := table.get(name))]
    else:
        targets = [table.find(name) for name in options.target]
    numeric = [column for name, column in zip(schema.columns, inputs) if name not in schema.categories]
    _check_none_named("--ignore", ignored, inputs, table, schema)
    _check_none_named("--target", options.target or (), inputs, table, schema)
    _check_none_named("--categorical", options.categorical, numeric, table, schema)
    others = _without(table.columns, inputs + targets)
    # Any few rows differ from each other, so a column that was a target or an input cannot name them.
    names = row_identifiers(table, [column for column in others if column.name not in schema.targets])
    return Roles(inputs, targets, names[0] if names else None, is_sequence)


def _check_none_named(flag: str, names: Sequence[str], inputs: list[Column], table: Table, schema: Schema) -> None:
    """A position counts only in a file that is laid out as the training file was."""
    same_layout = [column.name for column in table.columns] == schema.layout
    positions = {str(place): column for place, column in enumerate(table.columns, 1) if same_layout}
    for name in names:
        if (column := table.get(name) or positions.get(name)) and column in inputs:
            raise DataError(
                f"{table.source}: {flag} cannot change how the model takes its input {column.name!r}; "
                "leave that out, or train a new network"
            )


def _named_by_position(table: Table, options: Options, schema: Schema) -> Table:
    without_targets = [name for name in schema.layout if name not in schema.targets]
    choices = (schema.layout, without_targets, schema.columns)
    columns = table.columns
    if all(len(names) != len(columns) for names in choices):
        columns = _without(columns, [table.find(name) for name in options.ignore])
    for names in choices:
        if len(names) == len(columns):
            renamed = [replace(column, name=name) for column, name in zip(columns, names)]
            return replace(table, columns=renamed, has_header=False)
    raise DataError(
        f"{table.source}: expected the {len(schema.layout)} columns of the training file, or its "
        f"{len(schema.columns)} inputs ({listing(schema.columns)}), got {len(columns)} columns"
    )


def _infer(table: Table, options: Options, schema: Schema) -> Roles:
    targets = [table.find(name) for name in options.target or ()]
    free = _without(table.columns, targets + [table.find(name) for name in options.ignore])
    must_guess = options.target is None and table.may_hold_targets
    if must_guess and table.has_header:
        targets = _named_target(free, table.source)
        free = _without(free, targets)

    sequence = _find_sequences(free, table, options, schema)
    width = 1 if sequence else schema.size if schema.shape else None
    categorical = [table.find(name) for name in options.categorical]
    names = row_identifiers(table, _without(free, [*categorical, *([sequence] if sequence else [])]))
    if not names and not table.has_header and len(free) + len(targets) == PIXELS + 2:
        names = free[:1]
    free = _without(free, names)

    inputs = [sequence] if sequence else _named_pixels(free)
    if must_guess and not targets and len(free) != (width or PIXELS):
        others = _without(free, inputs)
        targets = others if inputs and len(others) == 1 else _guess_target(others, table, options.target_optional)
    inputs = inputs or _without(free, targets)
    if not inputs:
        hint = f"; if {names[-1].name!r} holds texts to learn from, name it in --sequence" if names else ""
        raise DataError(f"{table.source}: expected input columns beside the targets and row names, found none{hint}")
    return Roles(inputs, targets, names[0] if names else None, sequence is not None)


def _without(columns: list[Column], removed: list[Column]) -> list[Column]:
    unwanted = set(removed)
    return [column for column in columns if column not in unwanted]


def _named_target(columns: list[Column], source: str) -> list[Column]:
    named = [column for column in columns if TARGET_NAME.fullmatch(column.name)]
    if len(named) > 1:
        raise DataError(f"{source}: any of {listing(c.name for c in named)} may be the target; give --target")
    return named or [column for column in columns[-1:] if column.name.lower() == "y"]


def _named_pixels(columns: list[Column]) -> list[Column]:
    """Columns such as pixel0 or 1x1, in the order of their numbers, if there are as many as MNIST has."""
    named = [column for column in columns if _PIXEL_NAME.fullmatch(column.name)]
    named.sort(key=lambda column: [int(number) for number in re.findall(r"\d+", column.name)])
    return named if len(named) == PIXELS else []


def _find_sequences(columns: list[Column], table: Table, options: Options, schema: Schema) -> Column | None:
    if options.sequence:
        return table.find(options.sequence)
    for column in columns:
        if column.holds_words and column.name not in options.categorical:
            sample = column.cells[:100]
            is_dna = all(NUCLEOTIDES.fullmatch(cell) for cell in sample if cell) and max(map(len, sample)) >= 8
            if is_dna or SEQUENCE_NAME.fullmatch(column.name):
                return column
    if schema.kind == "sequences":
        if len(columns) == 1:
            return columns[0]
        raise DataError(f"{table.source}: the model takes sequences, and none were found; give --sequence")
    return None


def _identifies_rows(column: Column, table: Table) -> bool:
    is_first, count = column is table.columns[0], len(table)
    if table.has_header and not column.name and is_first:
        return True
    if (table.has_header and ROW_NAME.fullmatch(column.name)) or (
        column.holds_words and (is_first or count > FEW_ROWS)
    ):
        return len(column.distinct[0]) == count
    if not is_first or table.has_header or len(table.columns) < 3 or column.cells.dtype == object:
        return False
    # One image of each digit, in order, has labels that count up as an index does.
    least = 11 if len(table.columns) == PIXELS + 1 else 3
    return count >= least and column.cells[0] in (0, 1) and bool((np.diff(column.cells.astype(float)) == 1).all())


def _guess_target(columns: list[Column], table: Table, optional: bool) -> list[Column]:
    if len(columns) == PIXELS + 1:
        found = _label_beside_pixels(columns)
    else:
        found = _classes_at_one_end(columns) if columns else None
    if found is None and not optional:
        choice = f"one of {listing(c.name for c in columns)}" if table.has_header else "its position, from 1"
        raise DataError(f"{table.source}: cannot tell which column is the target; give --target with {choice}")
    return [found] if found else []


def _classes_at_one_end(columns: list[Column]) -> Column | None:
    first, last = columns[0], columns[-1]
    if not looks_like_classes(first) or first is last:
        return last if looks_like_classes(last) else None
    return None if any(map(looks_like_classes, columns[1:])) else first


def _label_beside_pixels(columns: list[Column]) -> Column | None:
    """A corner pixel is named like the pixel next to it, and has nearly the same values. A label has not."""
    ends = [(columns[0], columns[1]), (columns[-1], columns[-2])]
    for end, neighbour in ends:
        if end.holds_words or re.sub(r"\d", "", end.name) != re.sub(r"\d", "", neighbour.name):
            return end
    first, last = (np.nansum(np.abs(end.numbers.astype(float) - beside.numbers)) for end, beside in ends)
    return columns[0] if first > 2 * last else columns[-1] if last > 2 * first else None
