"""A source's test part, encoded as its training part is, so that a column or a class number means the same in both."""

import functools
from dataclasses import replace

from glassnet.data.readers import Source, has_parts, read_table
from glassnet.data.samples import Dataset, load
from glassnet.data.schema import Options, Schema


def load_test_part(source: Source, targets: Source | None, options: Options) -> Dataset:
    schema, options = _training_schema(source, targets, options), replace(options, digits=bool(options.digits))
    if not schema.numbered:
        return load(source, targets, options, schema)
    # Numbers keep their values, so the training part need not have them all, and they need not all be whole.
    schema = replace(schema, task=None, classes=[])
    part = load(source, targets, replace(options, task="classes"), schema)
    is_whole = part.targets is None or part.schema.numbered
    return part if is_whole else load(source, targets, replace(options, task="numbers"), schema)


def _training_schema(source: Source, targets: Source | None, options: Options) -> Schema:
    """The options describe the test part. The training part may have targets, gaps or a length of its own."""
    own = replace(options, split="train", impute=True)
    table_of = functools.cache(lambda split: read_table(source, replace(options, split=split), Schema()))
    if own.ignore and (training := table_of("train")).has_header:
        own = replace(own, ignore=[name for name in own.ignore if training.get(name) or not table_of("test").get(name)])
    if (targets and not has_parts(targets)) or options.target == []:
        training, test = table_of("train"), table_of("test")
        more = [column.name for column in training.columns if not test.get(column.name)]
        guess: list[str] | None = None if len(training.columns) > len(test.columns) else []
        targets, own = None, replace(own, target=more if training.has_header and test.has_header else guess)
    part = load(source, targets, own)
    array = table_of("test").array if part.schema.kind == "numbers" and not part.schema.columns else None
    if array is not None and array.ndim == 3:
        steps, *step = part.schema.shape
        part.schema = replace(part.schema, shape=(steps if steps == array.shape[1] else None, *step))
    return part.schema_to_keep()
