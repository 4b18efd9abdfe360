"""Numbering the names in a column, for text inputs and for classes."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from glassnet.data.table import NUMBER, Column, spell


def find_categories(column: Column) -> dict[str, int]:
    """Each category, in its commonest spelling, with its count. Numbers sort by value, before words."""
    words, codes = column.distinct
    counts = Counter(dict(zip(words, np.bincount(codes.ravel()).tolist())))
    spellings: dict[str, str] = {}
    totals: Counter[str] = Counter()
    for word, count in counts.most_common():
        if word:
            key = _key(word)
            totals[spellings.setdefault(key, key if NUMBER.fullmatch(word) else word)] += count
    return {word: totals[word] for word in sorted(totals, key=_order)}


def number_cells(column: Column, categories: Sequence[str]) -> np.ndarray:
    """Each cell's position among the categories, or -1 where it is missing or unknown."""
    positions = {_key(category): position for position, category in enumerate(categories)}
    words, codes = column.distinct
    return np.array([positions.get(_key(word), -1) for word in words], np.int64)[codes]


def cell_text(column: Column, row: int) -> str:
    words, codes = column.distinct
    return words[codes.flat[row]]


def _key(word: str) -> str:
    """Red, red. and RED are one name, as are 7 and 7.0. Letters and genotypes (a, A, Aa) keep their case."""
    if NUMBER.fullmatch(word):
        return spell(float(word))
    folded = re.sub(r"(?<=\w\w)\.$", "", word.casefold())
    return folded if len(set(folded)) > 1 else word


def _order(word: str) -> tuple[float, str]:
    return (float(word), "") if NUMBER.fullmatch(word) else (np.inf, _key(word))
