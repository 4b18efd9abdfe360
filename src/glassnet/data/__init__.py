"""Reading tables, images, sequences, text and data sets into arrays."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from glassnet.data.parts import load_test_part
from glassnet.data.readers import Source, has_parts
from glassnet.data.samples import Dataset, Inputs, load
from glassnet.data.schema import Options, Schema, Task
from glassnet.errors import DataError

__all__ = ["Dataset", "Options", "Schema", "load", "read"]

Names = str | int | Sequence[str | int]


def read(
    source: Source,
    targets: Source | None = None,
    *,
    split: str = "train",
    target: Names | None = None,
    task: Task | None = None,
    ignore: Names = (),
    categorical: Names = (),
    sequence: str | None = None,
    impute: bool = False,
    header: bool | None = None,
    digits: bool | None = None,
    like: Any = None,
) -> tuple[Inputs, np.ndarray | None]:
    """The inputs and targets in a file, a folder, a named data set or standard input ("-").

    Pixels are scaled to 0..1 and shaped (n, channels, height, width); other numbers stay as they are.
    Integer labels keep their values, and class names are numbered in sorted order. The targets are
    `None` where there are none.

    Args:
        targets: a second file that holds the targets.
        split: "train" or "test", for a source that has both. The test part is encoded as the training part is.
        target: the target columns, by name or by position from 1; `[]` if there are none.
        task: "classes", "labels" (several yes-or-no answers), "numbers", or "text" for running text.
        ignore: columns to leave out.
        categorical: columns to encode one-hot although they hold numbers.
        sequence: the column that holds sequences.
        impute: fill missing inputs with the column's mean or commonest value.
        header: whether a table's first row names its columns.
        digits: whether to frame photos as MNIST's digits are.
        like: a model that the command trained. Columns, categories and classes are then numbered as its are.

    >>> images, labels = read("mnist-sample", split="test")
    >>> images.shape, labels[:3].tolist()
    ((1000, 1, 28, 28), [7, 2, 1])
    """
    if split not in ("train", "test"):
        raise DataError(f'expected split="train" or "test", got {split!r}')
    if task is not None and task not in get_args(Task):
        raise DataError(f"expected a task among {', '.join(get_args(Task))}, got {task!r}")
    chosen = None if target is None else _names(target)
    options = Options(split, chosen, task, _names(ignore), _names(categorical), sequence, impute, header, digits)
    if like is not None:
        schema = _schema_of(like)
        samples = load(source, targets, options, schema)
        return samples.inputs, samples.targets if schema.task else samples.labels_as_written()
    samples = (load_test_part if split == "test" and has_parts(source) else load)(source, targets, options)
    return samples.inputs, samples.labels_as_written()


def _schema_of(model: Any) -> Schema:
    schema = Schema.from_metadata(getattr(model, "metadata", {}))
    if not schema.kind:
        raise DataError(f"like= takes a model that `glassnet train` made, and {model!r:.80} is none; leave it out")
    return schema


def _names(names: Names) -> list[str]:
    return [str(name) for name in ([names] if isinstance(names, str | int) else names)]
