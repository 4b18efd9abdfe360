"""What every reader gives: columns of raw cells that know where in the file they came from."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from glassnet.errors import DataError

FEW_ROWS = 20  # among so few, a column's words may all differ by chance
MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL"})
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?inf(inity)?", re.ASCII | re.IGNORECASE)
NUMBER_IN_ANY_STYLE = re.compile(rf"{NUMBER.pattern}|[-+−(]?[$€£]?\d[\d.,' ]*[%$€£)-]?", re.IGNORECASE)
NUCLEOTIDES = re.compile(r"[ACGTU][ACGTUNRYKMSWBDHV-]*|N[ACGTUN-]*", re.IGNORECASE)
_PLAIN = re.compile("[!-~]*")  # what `clean` leaves as it is

LABEL_NAME = re.compile(r"labels?|class|digit", re.IGNORECASE)
TARGET_NAME = re.compile(rf"{LABEL_NAME.pattern}|target", re.IGNORECASE)
SEQUENCE_NAME = re.compile(r"seq|sequences?|dna|rna|protein|peptide", re.IGNORECASE)
ROW_NAME = re.compile(r"(?i:|unnamed: 0|id|idx|index|row|no\.?|name|sample|.+[ _.]id)|.*[a-z]I[Dd]")


def clean(cell: str) -> str:
    """One spelling for text that looks the same."""
    return unicodedata.normalize("NFKC", cell).strip().strip("\0")


def spell(number: float) -> str:
    """A number as a name: "7" for 7.0."""
    return str(int(number)) if float(number).is_integer() else f"{number:.7g}"


def listing(names: Iterable[str], most: int = 8) -> str:
    """The first few names, for a message."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _numbered(cells: Iterable[str]) -> tuple[list[str], np.ndarray]:
    positions: dict[str, int] = {}
    codes = np.array([positions.setdefault(cell, len(positions)) for cell in cells], np.intp)
    return list(positions), codes


@dataclass(eq=False)
class Column:
    """Numbers, with NaN where one is missing, or `str` objects, with "" where one is missing."""

    name: str
    cells: np.ndarray
    place: Callable[[int], str]
    decimal_mark: str = "."

    @classmethod
    def of_text(cls, name: str, cells: Sequence[str], place: Callable[[int], str]) -> "Column":
        return cls.of_words(name, *_numbered(cells), place)

    @classmethod
    def of_words(
        cls, name: str, words: list[str], codes: np.ndarray, place: Callable[[int], str], decimal_mark: str = "."
    ) -> "Column":
        """From the different cells, and each row's position among them. A long column has few, or plain ones."""
        if not (_PLAIN.fullmatch("".join(words)) and MISSING.isdisjoint(words)):
            words, merged = _numbered("" if word in MISSING else word for word in map(clean, words))
            codes = merged[codes]
        column = cls(name, np.array(words, object)[codes], place, decimal_mark)
        column.distinct = words, codes
        return column

    def error(self, row: int, problem: str) -> DataError:
        return DataError(f"{self.place(int(row))}, column {self.name!r}: {problem}")

    @property
    def missing(self) -> np.ndarray:
        return self.cells == "" if self.cells.dtype == object else np.isnan(self.cells)

    @cached_property
    def distinct(self) -> tuple[list[str], np.ndarray]:
        """The different cells as text, and each cell's position among them."""
        if self.cells.dtype != object:
            values, codes = np.unique(self.cells, return_inverse=True)
            return ["" if np.isnan(value) else spell(value) for value in values.tolist()], codes
        return _numbered(self.cells)

    @property
    def texts(self) -> list[str]:
        words, codes = self.distinct
        return np.array(words, object)[codes].tolist()

    @cached_property
    def holds_words(self) -> bool:
        """A column that is half numbers is a numeric one with bad cells, not a list of categories."""
        if self.cells.dtype != object:
            return False
        sample = self.cells[~self.missing][:1000]
        return 2 * sum(bool(NUMBER_IN_ANY_STYLE.fullmatch(cell)) for cell in sample) < len(sample)

    @cached_property
    def numbers(self) -> np.ndarray:
        if self.cells.dtype != object:
            return self.cells
        words, codes = self.distinct
        return np.array([self._parse(word) for word in words])[codes]

    def _parse(self, word: str) -> float:
        swapped = word.translate({ord(","): ".", ord("."): ","}) if self.decimal_mark == "," else word
        plain = swapped.replace("−", "-")
        if word and not NUMBER.fullmatch(plain):
            raise self.error(
                np.argmax(self.cells == word).item(),
                f"expected a plain number such as -1234{self.decimal_mark}5, got {word[:40]!r}; "
                "correct it, or name the column in --categorical or --ignore",
            )
        return float(plain or "nan")


@dataclass
class Table:
    """A file's samples. Formats that hold the inputs as one `array` use the columns for targets only."""

    source: str
    columns: list[Column] = field(default_factory=list)
    array: np.ndarray | None = None
    row_names: list[str] | None = None
    has_header: bool = True
    may_hold_targets: bool = True
    class_names: Sequence[str] = ()  # of labels 0, 1, ...
    prepared_digits: bool = False
    image_paths: Sequence[str] = ()  # of a folder's images, from that folder

    def __len__(self) -> int:
        return len(self.columns[0].cells if self.array is None else self.array)

    def get(self, name: str) -> Column | None:
        """The column of that name, or else of that name in another letter case."""
        return self._by_name.get(name) or self._by_name.get(clean(name).casefold())

    def find(self, name: str) -> Column:
        """The column that a user means by a name, or by a position counted from 1."""
        if column := self.get(name):
            return column
        if name.isdecimal() and 1 <= int(name) <= len(self.columns):
            return self.columns[int(name) - 1]
        names = [column.name for column in self.columns]
        near = difflib.get_close_matches(name, names, 1)
        hint = f"did you mean {near[0]!r}?" if near else f"its columns are {listing(names) or 'unnamed'}"
        raise DataError(f"{self.source}: has no column {name!r}; {hint}")

    def names_of_rows(self, column: Column | None) -> list[str] | None:
        """The format's own row names, or else that column's cells."""
        return self.row_names if self.row_names or column is None else column.texts

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {c.name.casefold(): c for c in self.columns} | {c.name: c for c in self.columns}


def numbered_rows(source: str) -> Callable[[int], str]:
    return lambda row: f"{source}, row {row + 1}"
