"""A second file of targets, with its rows in the order of the inputs."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from glassnet.data.readers import IMAGE_SUFFIXES, Source, read_table
from glassnet.data.roles import row_identifiers
from glassnet.data.schema import Options, Schema
from glassnet.data.table import ROW_NAME, TARGET_NAME, Column, Table, clean, numbered_rows
from glassnet.errors import DataError

_FILE_TITLE = re.compile(r"file|image|img|path|photo|picture|frame|name", re.IGNORECASE)
Order = list[int] | None  # for each input, its row in the file of targets; None pairs them by position


def read_targets(source: Source, inputs: Table, row_names: list[str] | None, options: Options) -> list[Column]:
    table = read_table(source, replace(options, target=None, header=None), Schema())
    if table.array is not None:
        parts = table.array.reshape(len(table), -1).T
        columns = [Column(f"y{i + 1}", part, numbered_rows(table.source)) for i, part in enumerate(parts)]
        table = Table(table.source, columns)
    if len(table) != len(inputs):
        raise DataError(f"{table.source}: has {len(table):,} rows, but {inputs.source} has {len(inputs):,}")
    chosen = [table.find(name) for name in options.target or ()]
    naming = row_identifiers(table, table.columns[:1]) if len(table.columns) > 1 else []
    if inputs.image_paths:
        find = _image_finder(inputs.image_paths)
        naming = _columns_of_files(table, chosen, find) + naming
        order = _order_of_images(table, table.names_of_rows(naming[0] if naming else None), inputs, find)
    else:
        order = _order_of_rows(table, table.names_of_rows(naming[0] if naming else None), row_names)
    columns = chosen or [column for column in table.columns if column not in naming]
    if order is None:
        return columns
    place = columns[0].place
    return [replace(column, cells=column.cells[order], place=lambda row: place(order[row])) for column in columns]


def _order_of_rows(table: Table, names: list[str] | None, row_names: list[str] | None) -> Order:
    if not names or not row_names or names == row_names or set(names).isdisjoint(row_names):
        return None
    rows = {name: row for row, name in enumerate(names)}
    if len(rows) < len(names) or set(names) != set(row_names):
        row = next(row for row, (one, other) in enumerate(zip(names, row_names)) if one != other)
        raise DataError(f"{table.columns[0].place(row)}: is named {names[row]!r}, but its inputs {row_names[row]!r}")
    return [rows[name] for name in row_names]


def _order_of_images(table: Table, names: list[str] | None, images: Table, find: Callable[[str], int | None]) -> Order:
    counts = names in [[str(row + start) for row in range(len(table))] for start in (0, 1)]
    if not names or (counts and None in map(find, names)):
        if list(images.image_paths) != sorted(images.image_paths, key=_by_numbers):
            raise DataError(
                f"{table.source}: names no images, and those of {images.source} have no one order, as 10 may come "
                "before or after 2; add a column of their file names"
            )
        return None
    rows: dict[int, int] = {}
    for row, name in enumerate(names):
        if (image := find(name)) is None or image in rows:
            raise DataError(
                f"{table.columns[0].place(row)}: expected each row to name one image of {images.source}, "
                f"such as {images.image_paths[0]!r}, got {name!r}{' again' * (image is not None)}"
            )
        rows[image] = row
    return [rows[image] for image in range(len(names))]


def _columns_of_files(table: Table, chosen: list[Column], find: Callable[[str], int | None]) -> list[Column]:
    """The one that names the most images, if any may. File names go before numbers, which may only count rows."""
    others = [column for column in table.columns if column not in chosen and not TARGET_NAME.fullmatch(column.name)]
    if table.row_names or len(table.columns) == 1 or not others:
        return []
    found = {column: len(set(map(find, column.distinct[0])) - {None}) for column in others}

    def may_name(column: Column) -> bool:
        """Numbers that fit the files may be coordinates, and words that fit none may be notes."""
        cells, titled = column.distinct[0], _FILE_TITLE.search(column.name) or ROW_NAME.fullmatch(column.name)
        if not column.holds_words:
            if titled and column is table.columns[0]:
                return 2 * found[column] > len(table)
            return bool(titled or not table.has_header) and found[column] == len(table)
        like_files = titled or PurePosixPath(cells[0]).suffix.lower() in IMAGE_SUFFIXES
        return 2 * found[column] > len(table) or bool(like_files and len(cells) == len(table))

    return sorted(filter(may_name, others), key=lambda c: (not found[c], not c.holds_words, not c.name, -found[c]))[:1]


def _image_finder(paths: Sequence[str]) -> Callable[[str], int | None]:
    """Finds the one image that a cell means: by its path in the folder, else by its name, else by its stem."""
    known: dict[str, int | None] = {}
    for spellings in zip(*map(_spellings, paths)):
        images: dict[str, int | None] = {}
        for image, spelling in enumerate(spellings):
            images[spelling] = None if spelling in images else image
        known = images | known

    @functools.cache  # choosing the column and ordering the rows ask for the same cells
    def find(cell: str) -> int | None:
        parts = cell.replace("\\", "/").split("/")  # its path may start above the folder
        tails = [_spellings("/".join(parts[start:])) for start in range(len(parts))]
        meant = (known.get(one) for spellings in zip(*tails) for one in spellings)
        return next((image for image in meant if image is not None), None)

    return find


def _spellings(path: str) -> tuple[str, ...]:
    """From the most exact to the least. A column of numbers has lost its leading zeros."""
    path = clean(path)
    suffix = PurePosixPath(path).suffix
    bare = path.removesuffix(suffix) if suffix.lower() in IMAGE_SUFFIXES else path
    name, stem = path.rpartition("/")[2], bare.rpartition("/")[2]
    return path, bare, name, stem, re.sub(r"^0+(?=\d+$)", "", stem.casefold())


def _by_numbers(path: str) -> list[str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path).split("/")
