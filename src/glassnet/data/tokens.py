"""Biological sequences and running text as arrays of positions in an alphabet."""

import re
import string
from dataclasses import replace

import numpy as np

from glassnet.data.schema import Schema
from glassnet.data.table import Column
from glassnet.errors import DataError

DNA = "ACGTN"
WINDOW = 64  # characters of text in one training sample
MAX_ALPHABET = 10_000

_RESIDUES = set(string.ascii_uppercase + "*-") - {"X"}
# U reads as T. The codes for "one of several bases", and gaps, read as N.
_TO_DNA = str.maketrans("URYKMSWBDHVX-.", "T" + "N" * 13)


def learn_sequences(column: Column, schema: Schema) -> Schema:
    """The alphabet is DNA's, or else the letters that occur, with X for any other."""
    letters = "".join(_letters(column))
    bases = sum(map(letters.count, "ACGTUN-"))
    is_dna = bases >= 0.9 * len(letters)
    alphabet = schema.alphabet or (DNA if is_dna else "".join(sorted(set(letters) & _RESIDUES)) + "X")
    return replace(schema, kind="sequences", shape=schema.shape or (None,), columns=[column.name], alphabet=alphabet)


def encode_sequences(column: Column, alphabet: str) -> np.ndarray | list[np.ndarray]:
    """One array (n, length), or a list of arrays where the lengths differ."""
    sequences = _letters(column)
    ends = np.cumsum([len(sequence) for sequence in sequences])
    letters = "".join(sequences)
    if alphabet == DNA:
        letters = letters.translate(_TO_DNA)
    elif alphabet.endswith("X"):
        letters = re.sub(f"(?![{re.escape(alphabet)}])[A-Z]", "X", letters)
    tokens = tokenize(letters, alphabet)
    if (tokens < 0).any():
        at = int(tokens.argmin())
        row = int(np.searchsorted(ends, at, side="right"))
        raise column.error(row, f"expected letters of {alphabet}, got {letters[at]!r}")
    if len({len(sequence) for sequence in sequences}) == 1:
        return tokens.reshape(len(sequences), -1)
    return np.split(tokens, ends[:-1])


def learn_text(text: str, source: str) -> Schema:
    alphabet = "".join(sorted(set(text)))
    if len(alphabet) > MAX_ALPHABET:
        raise DataError(f"{source}: has {len(alphabet):,} different characters, and the limit is {MAX_ALPHABET:,}")
    return Schema(kind="text", shape=(None,), alphabet=alphabet, task="text")


def encode_text(text: str, alphabet: str, source: str) -> np.ndarray:
    tokens = tokenize(text, alphabet)
    if (tokens < 0).any():
        at = int(tokens.argmin())
        line = text.count("\n", 0, at) + 1
        raise DataError(f"{source}, line {line}: the model's alphabet has no {text[at]!r}; remove or replace it")
    return tokens


def text_windows(tokens: np.ndarray, source: str) -> tuple[np.ndarray, np.ndarray]:
    """Runs of characters, and the same runs one step later. The last reaches back to be of full length."""
    if len(tokens) < 2:
        raise DataError(f"{source}: expected a text of at least two characters")
    length = min(WINDOW, len(tokens) - 1)
    starts = np.minimum(np.arange(0, len(tokens) - 1, length), len(tokens) - 1 - length)
    runs = np.lib.stride_tricks.sliding_window_view(tokens, length)
    return runs[starts], runs[starts + 1]


def tokenize(text: str, alphabet: str) -> np.ndarray:
    """Each character's position in the alphabet, or -1."""
    positions = np.full(0x110000, -1, np.int32)
    positions[[ord(letter) for letter in alphabet]] = np.arange(len(alphabet))
    return positions[np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")]


def _letters(column: Column) -> list[str]:
    if column.missing.any():
        raise column.error(int(column.missing.argmax()), "the sequence is missing; fill it in or remove it")
    words, codes = column.distinct
    letters = ["".join(word.upper().split()) for word in words]
    return [letters[code] for code in codes]
