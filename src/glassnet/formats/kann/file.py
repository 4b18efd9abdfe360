"""The records of a .kan file."""

import math
from dataclasses import dataclass
from enum import IntFlag

import numpy as np

from glassnet.errors import FormatError
from glassnet.formats.checks import check_count, check_shape

MAGIC = b"KAN\x01"
OPERATORS = dict(
    enumerate(
        (
            *("add", "mul", "cmul", "ce_bin_neg", "square", "sigm", "tanh", "relu", "matmul", "avg", "one_minus"),
            *("select", "ce_multi", "softmax", "dropout", "conv2d", "max2d", "conv1d", "max1d", "slice", "max"),
            *("ce_bin", "sub", "sample_normal", "reduce_sum", "reduce_mean", "log", "avg1d", "mse", "reshape"),
            *("concat", "stdnorm", "exp", "sin", "stack", "reverse"),
        ),
        start=1,
    )
)


class Role(IntFlag):
    INPUT, OUTPUT, TRUTH, COST = 1, 2, 4, 8


class Flag(IntFlag):
    VARIABLE, CONSTANT, POOL, SAME_DRAWS = 1, 2, 4, 16


@dataclass(eq=False)
class Record:
    """One node. `op` is an operator's name, or for a leaf "variable", "constant" or "feed"."""

    number: int
    op: str
    label: int = 0
    role: int = 0
    flag: int = 0
    shape: tuple[int, ...] = ()  # of a leaf
    operands: tuple["Record", ...] = ()
    parameters: tuple[int, ...] = ()
    replaces: "Record | None" = None  # at the next step
    value: np.ndarray | None = None

    @property
    def is_pivot(self) -> bool:
        """Whether it pools over time."""
        return bool(self.flag & Flag.POOL) and len(self.operands) == 1

    def __repr__(self) -> str:
        return f"node {self.number} ({self.op})"


class _Cursor:
    def __init__(self, content: bytes) -> None:
        self.content, self.position = content, len(MAGIC)

    def array(self, dtype: str, count: int) -> np.ndarray:
        end = self.position + count * np.dtype(dtype).itemsize
        if not self.position <= end <= len(self.content):
            raise FormatError(f"it is cut short, or damaged before byte {self.position}")
        array = np.frombuffer(self.content, dtype, count, self.position)
        self.position = end
        return array

    def number(self, dtype: str = "<i4") -> int:
        return self.array(dtype, 1).item()


def parse(content: bytes) -> tuple[list[Record], bytes]:
    """The nodes with their values, and whatever follows them."""
    if not content.startswith(MAGIC):
        raise FormatError(f"not a KANN model: expected it to begin with {MAGIC!r}, got {content[:4]!r}")
    cursor = _Cursor(content)
    count = cursor.number()
    check_count(count)
    records: list[Record] = []
    links: dict[Record, int] = {}
    for number in range(count):
        record = Record(number, "feed", cursor.number(), cursor.number("<u4"), cursor.number("u1"))
        if operands := cursor.number():
            links[record] = _read_operation(cursor, record, operands, records)
        else:
            _read_leaf(cursor, record)
        records.append(record)
    for record, number in links.items():
        if not -1 <= number < count:
            raise FormatError(f"{record} carries its value to node {number}, which does not exist")
        record.replaces = records[number] if number >= 0 else None
    for kind in ("variable", "constant"):
        for record in records:
            if record.op == kind:
                record.value = cursor.array("<f4", math.prod(record.shape)).reshape(record.shape)
    return records, content[cursor.position :]


def _read_leaf(cursor: _Cursor, record: Record) -> None:
    record.op = "variable" if record.flag & Flag.VARIABLE else "constant" if record.flag & Flag.CONSTANT else "feed"
    record.shape = tuple(cursor.array("<i4", cursor.number("u1")).tolist())
    check_shape(record.shape)


def _read_operation(cursor: _Cursor, record: Record, operands: int, earlier: list[Record]) -> int:
    code, numbers = cursor.number("<u2"), cursor.array("<i4", operands)
    if code not in OPERATORS:
        raise FormatError(f"node {record.number} has the operator {code}, and KANN's run from 1 to {len(OPERATORS)}")
    record.op = OPERATORS[code]
    if numbers.min() < 0 or numbers.max() >= len(earlier):
        raise FormatError(f"{record} has an operand that does not come before it")
    record.operands = tuple(earlier[number] for number in numbers)
    link, raw = cursor.number(), cursor.array("u1", cursor.number())
    if record.op not in ("dropout", "sample_normal"):  # theirs is the state of KANN's generator
        record.parameters = tuple(np.frombuffer(raw[: min(len(raw) // 4 * 4, 256)], "<i4").tolist())
    return link
