"""Target columns as class numbers, yes-or-no labels or numbers to regress."""

from dataclasses import replace

import numpy as np

from glassnet.data.categories import cell_text, find_categories, number_cells
from glassnet.data.schema import Options, Schema, Task
from glassnet.data.table import LABEL_NAME, Column, Table, listing
from glassnet.errors import DataError

MAX_CLASSES = 10_000


def looks_like_classes(column: Column) -> bool:
    """Words, or whole numbers that repeat and are either few or counted without gaps from 0 or 1."""
    if column.holds_words:
        return True
    values = np.unique(column.numbers[~column.missing])
    if not len(values) or not _are_whole(values):
        return False
    counted = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    rows = column.cells.size
    return len(values) <= min(20, rows / 2) or bool(counted and len(values) < rows)


def learn_targets(columns: list[Column], table: Table, options: Options, schema: Schema) -> Schema:
    _check_present(columns)
    names = [column.name for column in columns]
    task = options.task or _guess_task(columns, options, schema)
    if task != "classes":
        return replace(schema, task=task, targets=names)
    classes = names if len(columns) > 1 else list(table.class_names or find_categories(columns[0]))
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"{table.source}: the target {names[0]!r} has {len(classes):,} classes, and the limit is "
            f"{MAX_CLASSES:,}; choose another with --target, or give --task numbers"
        )
    return replace(schema, task=task, targets=names, classes=classes)


def encode_targets(columns: list[Column], table: Table, schema: Schema) -> np.ndarray:
    _check_present(columns)
    if schema.task == "classes" and len(columns) == 1:
        return _class_numbers(columns[0], schema)
    if schema.targets and len(columns) != len(schema.classes or schema.targets):
        found = listing(column.name for column in columns)
        raise DataError(f"{table.source}: expected the targets {listing(schema.targets)}, got {found}")
    by_name = {column.name.casefold(): column for column in columns}
    if len(by_name) == len(columns) and set(by_name) == {name.casefold() for name in schema.targets}:
        columns = [by_name[name.casefold()] for name in schema.targets]
    values = _stack(columns)
    if schema.task == "classes":
        _check(columns[0], ~_is_one_hot(values), "expected a single 1 among the class columns, and 0 in the rest")
        return values.argmax(axis=-1)
    for position, column in enumerate(columns):
        cells = values[..., position]
        _check(column, ~np.isfinite(cells), "expected a finite number")
        if schema.task == "labels":
            _check(column, (cells < 0) | (cells > 1), "expected a label from 0 to 1")
    return values


def _guess_task(columns: list[Column], options: Options, schema: Schema) -> Task:
    if len(columns) == 1:
        (column,) = columns
        if column.name in options.categorical or looks_like_classes(column):
            return "classes"
        is_label = schema.digits or LABEL_NAME.fullmatch(column.name)
        return "classes" if is_label and _are_whole(column.numbers) else "numbers"
    values = _stack(columns)
    if _is_one_hot(values).all():
        return "classes"
    return "labels" if np.isin(values, (0, 1)).all() else "numbers"


def _class_numbers(column: Column, schema: Schema) -> np.ndarray:
    labels = number_cells(column, schema.classes)
    if (labels < 0).all() and column.cells.dtype != object and not any(map(str.isdecimal, schema.classes)):
        # Numbers stand for named classes, as in a data set's files, or beside a file of one-hot columns.
        labels = number_cells(column, [str(number) for number in range(len(schema.classes))])
    if (labels < 0).any():
        label = cell_text(column, int(labels.argmin()))
        _check(column, labels < 0, f"expected one of the classes {listing(schema.classes, 12)}, got {label!r}")
    return labels


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and (values == np.round(values)).all())


def _stack(columns: list[Column]) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.stack([column.numbers for column in columns], axis=-1).astype(np.float32)


def _is_one_hot(values: np.ndarray) -> np.ndarray:
    return ((values == 1).sum(axis=-1) == 1) & ((values != 0).sum(axis=-1) == 1)


def _check_present(columns: list[Column]) -> None:
    for column in columns:
        _check(column, column.missing, "the target is missing; fill it in or remove the row")


def _check(column: Column, is_bad: np.ndarray, problem: str) -> None:
    if is_bad.any():
        raise column.error(np.argwhere(is_bad)[0, 0], problem)
