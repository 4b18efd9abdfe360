"""Biological sequences, columns of texts and running text as arrays of positions in an alphabet."""

import re
import string
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from glassnet.data.schema import Schema
from glassnet.data.table import SEQUENCE_NAME, Column
from glassnet.errors import DataError

DNA = "ACGTN"
OTHER = "\ufffd"  # ends the alphabet of a column of texts, and stands for the characters that it lacks
WINDOW = 64  # characters of text in one training sample
MAX_ALPHABET = 10_000

_RESIDUES = set(string.ascii_uppercase + "*-") - {"X"}
# U reads as T. The codes for "one of several bases", and gaps, read as N.
_TO_DNA = str.maketrans("URYKMSWBDHVX-.", "T" + "N" * 13)


def learn_sequences(column: Column, schema: Schema) -> Schema:
    alphabet = schema.alphabet or _find_alphabet(column)
    return replace(schema, kind="sequences", shape=schema.shape or (None,), columns=[column.name], alphabet=alphabet)


def encode_sequences(column: Column, alphabet: str) -> np.ndarray | list[np.ndarray]:
    """One array (n, length), or a list of arrays where the lengths differ."""
    are_texts = alphabet.endswith(OTHER)
    sequences = _texts(column) if are_texts else _letters(column)
    ends = np.cumsum([len(sequence) for sequence in sequences])
    letters = "".join(sequences)
    if alphabet == DNA:
        letters = letters.translate(_TO_DNA)
    elif alphabet.endswith("X"):
        letters = re.sub(f"(?![{re.escape(alphabet)}])[A-Z]", "X", letters)
    tokens = tokenize(letters, alphabet)
    if are_texts:
        tokens[tokens < 0] = len(alphabet) - 1
    elif (tokens < 0).any():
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


def _find_alphabet(column: Column) -> str:
    """DNA's; for proteins, the letters that occur and X; for texts, the commonest characters and OTHER."""
    letters = "".join(_letters(column))
    if sum(map(letters.count, "ACGTUN-")) >= 0.9 * len(letters):
        return DNA
    if SEQUENCE_NAME.fullmatch(column.name):
        return "".join(sorted(set(letters) & _RESIDUES)) + "X"
    counts = Counter("".join(_texts(column)).replace(OTHER, ""))
    return "".join(sorted(character for character, _ in counts.most_common(MAX_ALPHABET - 1))) + OTHER


def _letters(column: Column) -> list[str]:
    return _spelt(column, lambda cell: "".join(cell.upper().split()))


def _texts(column: Column) -> list[str]:
    return _spelt(column, lambda cell: " ".join(cell.lower().split()))


def _spelt(column: Column, spell: Callable[[str], str]) -> list[str]:
    if column.missing.any():
        raise column.error(int(column.missing.argmax()), "the sequence is missing; fill it in or remove it")
    words, codes = column.distinct
    sequences = list(map(spell, words))
    return [sequences[code] for code in codes]
