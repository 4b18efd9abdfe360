"""From a source to arrays: read it, give its columns their roles, learn or reuse a schema, and encode."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from glassnet.data import tokens
from glassnet.data.inputs import encode_inputs, fill_gaps, input_means, learn_inputs
from glassnet.data.pairing import read_targets
from glassnet.data.readers import Source, read_table
from glassnet.data.roles import Roles, assign_roles
from glassnet.data.schema import Options, Schema
from glassnet.data.source import decode, name_of, read_bytes
from glassnet.data.table import Table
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
    from_images: bool = False

    def schema_to_keep(self) -> Schema:
        """With the means that fill a later file's gaps. Tables have theirs already, and image files have no gaps."""
        if self.schema.columns or self.schema.alphabet or self.from_images:
            return self.schema
        means = input_means(np.asarray(self.inputs), self.schema)
        return replace(self.schema, means=[float(f"{mean:.7g}") for mean in means.tolist()])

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
    row_names = table.names_of_rows(roles.row_names)
    if targets_source is not None:
        roles.targets = read_targets(targets_source, table, row_names, options)

    if is_training_file := schema.kind is None:
        schema = _learn(table, roles, options, schema)
    if roles.is_sequence != (schema.kind == "sequences"):
        found = "sequences" if roles.is_sequence else "numbers"
        raise DataError(f"{table.source}: holds {found}, but the model takes {schema.kind}")
    if roles.is_sequence:
        inputs = tokens.encode_sequences(roles.inputs[0], schema.alphabet)
    else:
        values = encode_inputs(roles.inputs, table, options, schema)
        inputs = fill_gaps(values, table.source, schema, is_training_file) if options.impute else values
    targets = None
    if with_targets and roles.targets:
        schema = schema if schema.task else learn_targets(roles.targets, table, options, schema)
        targets = encode_targets(roles.targets, table, schema)
    used = {column.name for column in roles.inputs + roles.targets * with_targets}
    unused = [column.name for column in table.columns if column.name not in used]
    return Dataset(
        table.source, inputs, targets, schema, row_names, unused, table.prepared_digits, bool(table.image_paths)
    )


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
