"""Input columns or arrays as float32: categories one-hot, pixels in 0..1, other numbers as they are."""

import math
import re
from dataclasses import replace

import numpy as np

from glassnet.data import digits
from glassnet.data.categories import cell_text, find_categories, number_cells
from glassnet.data.schema import Options, Schema
from glassnet.data.source import check_values
from glassnet.data.table import FEW_ROWS, Column, Table, listing
from glassnet.errors import DataError

MAX_CATEGORIES = 1000
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?)([ T].*)?")
_ROWS_EXAMINED = 200
_BLOCK_VALUES = 2**18  # columns are turned into rows a cache-sized block at a time


def learn_inputs(columns: list[Column], table: Table, options: Options, schema: Schema) -> Schema:
    """Completes a schema that is empty, or that holds only the input shape of a model from elsewhere."""
    declared = {table.find(name) for name in options.categorical}
    worded = [column for column in columns if column.holds_words or column in declared]
    if table.array is not None:
        first = table.array[:_ROWS_EXAMINED]
    elif len(columns) == digits.PIXELS and not worded:
        first = np.stack([column.numbers[:_ROWS_EXAMINED] for column in columns], axis=1)
    else:
        first = None
    if first is not None and _are_pixels(first):
        images = _channels_first(first) / (255 if np.nanmax(first) > 1 else 1)
        framed = images.shape[1:] == digits.SHAPE and digits.are_framed(images[:, 0])
        shape = schema.shape or images.shape[1:]
        return replace(schema, kind="pixels", shape=shape, digits=framed or table.prepared_digits)
    if schema.shape:
        return replace(schema, kind="numbers")
    if table.array is not None:
        return replace(schema, kind="numbers", shape=table.array.shape[1:])

    counts = {column.name: _count_categories(column, table) for column in worded}
    for column in worded:
        if column not in declared:
            _check_categories_recur(column.name, counts[column.name], table)
    usual = {
        c.name: max(counts[c.name], key=counts[c.name].__getitem__) if c.name in counts else _mean(c, table)
        for c in columns
    }
    categories = {name: list(found) for name, found in counts.items()}
    width = len(columns) + sum(len(found) - 1 for found in categories.values())
    return replace(schema, kind="numbers", shape=(width,), columns=list(usual), categories=categories, usual=usual)


def encode_inputs(columns: list[Column], table: Table, options: Options, schema: Schema) -> np.ndarray:
    """With `options.impute`, a missing value that the schema has no column for is left as NaN, for `fill_gaps`."""
    if table.array is None:
        values = _rows_from_columns(columns, table, options, schema)
    else:
        values = table.array
        if values.dtype.kind == "f":
            _check_finite(values, table, options)
    if schema.kind == "pixels":
        values = _scale_pixels(values, columns, table)
    return _reshape(values.astype(np.float32, order="C", copy=not values.flags.writeable), table, schema)


def input_means(inputs: np.ndarray, schema: Schema) -> np.ndarray:
    """Of each value in a sample, or NaN where no sample has it. Steps share theirs if their number is free."""
    axes = (0, *(axis for axis, size in enumerate(schema.shape, 1) if size is None))
    present = ~np.isnan(inputs)
    with np.errstate(invalid="ignore"):
        return np.ravel(inputs.sum(axes, np.float64, where=present) / present.sum(axes))


def fill_gaps(inputs: np.ndarray, source: str, schema: Schema, is_training_file: bool) -> np.ndarray:
    """A later file's own means would make a row's prediction depend on the rows that came with it."""
    if not (missing := np.isnan(inputs)).any():
        return inputs
    means = input_means(inputs, schema) if is_training_file else np.array(schema.means or _usual_row(schema))
    if not means.size or np.isnan(means).any():
        row = np.argwhere(missing)[0, 0]
        cause = "no row has one at some index" if means.size else "the model keeps no means of its training file"
        raise DataError(f"{source}, row {row + 1}: a value is missing, and {cause}; fill it in")
    return np.where(missing, means.astype(np.float32).reshape([size or 1 for size in schema.shape]), inputs)


def _usual_row(schema: Schema) -> list[float]:
    """For an array that stands in for a table."""
    row: list[float] = []
    for name, usual in schema.usual.items():
        row += [word == usual for word in schema.categories[name]] if name in schema.categories else [float(usual)]
    return row if len(row) == schema.size else []


def _are_pixels(first: np.ndarray) -> bool:
    """Images are bytes, or fractions, in an image's shape. The range check will name a stray value."""
    sizes = first.shape[1:]
    has_channels = len(sizes) == 3 and (sizes[0] in (1, 3) or sizes[2] in (1, 3))
    is_grey = sizes in ((digits.PIXELS,), digits.SHAPE[1:]) or (len(sizes) == 2 and first.dtype == np.uint8)
    if not (has_channels or is_grey) or (len(sizes) == 2 and min(sizes) < 8):
        return False
    is_fraction, is_byte = first <= 1, (first <= 255) & (first == np.round(first))
    return any(np.mean((first >= 0) & fits) > 0.99 for fits in (is_fraction, is_byte))


def _channels_first(images: np.ndarray) -> np.ndarray:
    if images.shape[1:] == (digits.PIXELS,):
        return images.reshape(-1, *digits.SHAPE)
    if images.ndim == 3:
        return images[:, None]
    return images if images.ndim != 4 or images.shape[1] in (1, 3) else images.transpose(0, 3, 1, 2)


def are_bytes(pixels: np.ndarray) -> bool:
    """Whether white is 255, not 1. A few fractions past 1 are strays."""
    if not np.fmax.reduce(pixels, None) > 1:
        return False
    return bool(pixels.dtype.kind != "f" or (pixels > 1).sum() >= ((pixels > 0).sum() + 1) // 2)


def _scale_pixels(values: np.ndarray, columns: list[Column], table: Table) -> np.ndarray:
    top = 255 if are_bytes(values) else 1
    if values.dtype != np.uint8 and (np.fmin.reduce(values, None) < 0 or np.fmax.reduce(values, None) > top):
        row, *position = np.argwhere((values < 0) | (values > top))[0]
        problem = f"expected a pixel from 0 to {top}, got {values[row, *position]:g}"
        if columns:
            raise columns[position[0]].error(row, problem)
        raise DataError(f"{table.source}, row {row + 1}: {problem}")
    return _channels_first(np.divide(values, top, dtype=np.float32))


def _reshape(values: np.ndarray, table: Table, schema: Schema) -> np.ndarray:
    wanted, found = tuple(schema.shape), values.shape[1:]
    if len(wanted) == len(found) and all(size in (None, other) for size, other in zip(wanted, found)):
        return values
    if schema.kind == "pixels" and len(found) == 3 and wanted == (*found[1:], found[0]):
        return np.ascontiguousarray(values.transpose(0, 2, 3, 1))
    long_axes = [[size for size in shape if size != 1] for shape in (wanted, found)]
    if min(map(len, long_axes)) <= 1 or long_axes[0] == long_axes[1]:
        fixed = math.prod(size or 1 for size in wanted)
        if math.prod(found) == fixed or (None in wanted and math.prod(found) % fixed == 0):
            return values.reshape(len(values), *(size or -1 for size in wanted))
    raise DataError(f"{table.source}: the model takes samples of shape {wanted}, got {found}")


def _rows_from_columns(columns: list[Column], table: Table, options: Options, schema: Schema) -> np.ndarray:
    names = schema.columns or [column.name for column in columns]
    widths = [len(schema.categories.get(name, [name])) for name in names]
    check_values(len(table) * sum(widths), table.source)
    features: list[np.ndarray] = []
    for name, column in zip(names, columns):
        if name in schema.categories:
            codes = _category_numbers(column, schema.categories[name], str(schema.usual[name]), options)
            features.extend(codes == code for code in range(len(schema.categories[name])))
        else:
            features.append(_finite_numbers(column, schema.usual.get(name), options))
    all_bytes = all(feature.dtype == np.uint8 for feature in features)
    rows = np.empty((len(table), len(features)), np.uint8 if all_bytes else np.float32)
    step = max(4096, _BLOCK_VALUES // len(features))
    for start in range(0, len(rows), step):
        rows[start : start + step] = np.stack([feature[start : start + step] for feature in features]).T
    return rows


def _count_categories(column: Column, table: Table) -> dict[str, int]:
    counts = find_categories(column)
    if not 1 <= len(counts) <= MAX_CATEGORIES:
        raise DataError(
            f"{table.source}, column {column.name!r}: expected 1 to {MAX_CATEGORIES:,} categories, "
            f"got {len(counts):,}; leave the column out with --ignore"
        )
    return counts


def _check_categories_recur(name: str, counts: dict[str, int], table: Table) -> None:
    """A network would learn such a column by heart, and new rows would hold categories that it has not seen."""
    singles = sum(count == 1 for count in counts.values())
    if all(map(_DATE.fullmatch, counts)):
        problem = "holds dates, which are not read as numbers"
    elif len(table) > FEW_ROWS and 2 * singles > len(table):
        problem = f"{singles:,} of its {len(table):,} cells are like no other"
    else:
        return
    raise DataError(
        f"{table.source}, column {name!r}: {problem}; leave it out with --ignore, "
        f"or make {len(counts):,} categories of it with --categorical"
    )


def _category_numbers(column: Column, categories: list[str], usual: str, options: Options) -> np.ndarray:
    codes = number_cells(column, categories)
    if (codes < 0).any() and not options.impute:
        row = int(codes.argmin())
        word = cell_text(column, row)
        problem = f"expected one of {listing(categories)}, got {word!r}" if word else "the cell is missing"
        raise column.error(row, f"{problem}; correct it, or give --impute to use the commonest value")
    return np.where(codes < 0, categories.index(usual), codes)


def _mean(column: Column, table: Table) -> float:
    present = column.numbers[np.isfinite(column.numbers)]
    if not len(present):
        raise DataError(f"{table.source}, column {column.name!r}: has no values; leave it out with --ignore")
    return float(present.mean(dtype=np.float64))


def _finite_numbers(column: Column, usual: str | float | None, options: Options) -> np.ndarray:
    numbers = column.numbers
    if numbers.dtype.kind != "f":
        return numbers
    if (too_large := np.abs(numbers) > np.finfo(np.float32).max).any():
        row = int(too_large.argmax())
        raise column.error(row, f"expected a finite number within float32's range, got {numbers[row]:g}")
    if not (missing := np.isnan(numbers)).any():
        return numbers
    if not options.impute:
        raise column.error(int(missing.argmax()), "the cell is missing; fill it in, or give --impute to use the mean")
    return numbers if usual is None else np.where(missing, usual, numbers)


def _check_finite(values: np.ndarray, table: Table, options: Options) -> None:
    fits = np.abs(values) <= np.finfo(np.float32).max
    if options.impute:
        fits |= np.isnan(values)
    if not fits.all():
        row, *position = np.argwhere(~fits)[0].tolist()
        raise DataError(
            f"{table.source}, row {row + 1}, index {position}: expected a finite number, got "
            f"{values[row, *position]:g}; correct it, or give --impute to replace NaN by the mean"
        )
