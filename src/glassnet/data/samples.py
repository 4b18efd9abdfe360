"""From a source to arrays: read it, give its columns their roles, learn or reuse a schema, and encode."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from glassnet.data import tokens
from glassnet.data.inputs import encode_inputs, learn_inputs
from glassnet.data.readers import Source, read_table
from glassnet.data.roles import Roles, assign_roles, row_identifiers
from glassnet.data.schema import Options, Schema
from glassnet.data.source import decode, name_of, read_bytes
from glassnet.data.table import Column, Table, numbered_rows
from glassnet.data.targets import encode_targets, learn_targets
from glassnet.errors import DataError

Inputs = np.ndarray | list[np.ndarray]


@dataclass
class Dataset:
    source: str
    inputs: Inputs
    targets: np.ndarray | None  # classes are positions in `schema.classes`
    schema: Schema
    row_names: list[str] | None = None
    unused: list[str] = field(default_factory=list)  # columns that were read as neither inputs nor targets
    prepared_digits: bool = False

    def labels_as_written(self) -> np.ndarray | None:
        """The targets, with integer labels back at their values in the file."""
        if self.targets is None or not self.schema.numbered:
            return self.targets
        return np.array([int(name) for name in self.schema.classes])[self.targets]


def load(
    source: Source,
    targets_source: Source | None = None,
    options: Options = Options(),  # noqa: B008 - it is frozen
    schema: Schema | None = None,
    *,
    with_targets: bool = True,
) -> Dataset:
    """Encodes the source by `schema`, and learns from the source whatever that leaves open."""
    schema = schema or Schema()
    if "text" in (options.task, schema.task):
        return _load_text(Path(source), schema)
    table = read_table(source, options, schema)
    if targets_source is not None:
        table.may_hold_targets = False
    roles = assign_roles(table, replace(options, target=None) if targets_source else options, schema)
    row_names = _row_names(table, roles.row_names)
    if targets_source is not None:
        roles.targets = _read_targets(targets_source, table, row_names, options)

    if schema.kind is None:
        schema = _learn(table, roles, options, schema)
    if roles.is_sequence != (schema.kind == "sequences"):
        found = "sequences" if roles.is_sequence else "numbers"
        raise DataError(f"{table.source}: holds {found}, but the model takes {schema.kind}")
    inputs = (
        tokens.encode_sequences(roles.inputs[0], schema.alphabet)
        if roles.is_sequence
        else encode_inputs(roles.inputs, table, options, schema)
    )
    targets = None
    if with_targets and roles.targets:
        schema = schema if schema.task else learn_targets(roles.targets, table, options, schema)
        targets = encode_targets(roles.targets, table, schema)
    used = {column.name for column in roles.inputs + roles.targets * with_targets}
    unused = [column.name for column in table.columns if column.name not in used]
    return Dataset(table.source, inputs, targets, schema, row_names, unused, table.prepared_digits)


def _learn(table: Table, roles: Roles, options: Options, schema: Schema) -> Schema:
    if roles.is_sequence:
        schema = tokens.learn_sequences(roles.inputs[0], schema)
    else:
        schema = learn_inputs(roles.inputs, table, options, schema)
    if not schema.columns:
        return schema
    return replace(schema, layout=[column.name for column in table.columns], named=table.has_header)


def _load_text(path: Path, schema: Schema) -> Dataset:
    source = name_of(path)
    text = decode(read_bytes(path), source).replace("\r\n", "\n")
    schema = schema if schema.alphabet else tokens.learn_text(text, source)
    inputs, targets = tokens.text_windows(tokens.encode_text(text, schema.alphabet, source), source)
    return Dataset(source, inputs, targets, schema)


def _row_names(table: Table, column: Column | None) -> list[str] | None:
    if table.row_names or column is None:
        return table.row_names
    words, codes = column.distinct
    return np.array(words, object)[codes].tolist()


def _read_targets(source: Source, inputs: Table, row_names: list[str] | None, options: Options) -> list[Column]:
    """The columns of a second file, paired with the inputs by row name where both have the same names."""
    table = read_table(source, replace(options, target=None, header=None), Schema())
    if table.array is not None:
        parts = table.array.reshape(len(table), -1).T
        columns = [Column(f"y{i + 1}", part, numbered_rows(table.source)) for i, part in enumerate(parts)]
        table = Table(table.source, columns)
    if len(table) != len(inputs):
        raise DataError(f"{table.source}: has {len(table):,} rows, but {inputs.source} has {len(inputs):,}")
    identifiers = row_identifiers(table, table.columns[:1]) if len(table.columns) > 1 else []
    columns = [table.find(name) for name in options.target or ()] or table.columns[len(identifiers) :]
    names = _row_names(table, identifiers[0] if identifiers else None)
    if not names or not row_names or names == row_names or set(names).isdisjoint(row_names):
        return columns
    rows = {name: row for row, name in enumerate(names)}
    if len(rows) < len(names) or set(names) != set(row_names):
        row = next(row for row, (one, other) in enumerate(zip(names, row_names)) if one != other)
        raise DataError(f"{columns[0].place(row)}: is named {names[row]!r}, but its inputs {row_names[row]!r}")
    order = [rows[name] for name in row_names]
    place = columns[0].place
    return [replace(column, cells=column.cells[order], place=lambda row: place(order[row])) for column in columns]
