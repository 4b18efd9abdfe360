"""Each sample as its file had it, where the model knows its alphabet or its columns."""

from itertools import islice

import numpy as np

from glassnet.data.schema import Schema
from glassnet.data.table import listing, spell
from glassnet.errors import FormatError
from glassnet.graph.node import INT
from glassnet.training.model import Model
from glassnet.view.report.probe import Seen

MOST_LETTERS, MOST_COLUMNS = 400, 40


def samples_in_words(model: Model, seen: Seen) -> list[str]:
    """Empty where the metadata, which may be any user's own, does not describe the input."""
    try:
        schema = Schema.from_metadata(model.metadata)
    except FormatError:
        return []
    x = model.features[0]
    if x.ndim != 2 or x not in seen.values:
        return []
    rows = seen.values[x]
    if x.dtype == INT and rows.min() >= 0 and rows.max() < len(schema.alphabet):
        lengths = [x.shape[1]] * len(rows) if isinstance(x.shape[1], int) else seen.times
        return [_letters(row[:length], schema.alphabet) for row, length in zip(rows, lengths)]
    if schema.named and len(schema.features) == x.shape[1]:
        return [_cells(row, schema) for row in rows]
    return []


def _letters(tokens: np.ndarray, alphabet: str) -> str:
    letters = "".join(alphabet[token] for token in tokens[:MOST_LETTERS])
    return letters.replace("\n", "↵") + "…" * (len(tokens) > MOST_LETTERS)


def _cells(row: np.ndarray, schema: Schema) -> str:
    values, cells = iter(row.tolist()), []
    for name in schema.columns:
        if categories := schema.categories.get(name):
            cells.append(f"{name}: {categories[np.argmax(list(islice(values, len(categories))))]}")
        else:
            cells.append(f"{name}: {spell(next(values))}")
    return listing(cells, MOST_COLUMNS)
