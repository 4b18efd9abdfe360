"""A small writer of LLVM IR, in which values have operators and loops are `with` blocks."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

KINDS = {"float32": "float", "int32": "i32", "bool": "i1"}
REAL = {"float": 32, "double": 64}
_COMPARISONS = {"<": ("olt", "slt"), "<=": ("ole", "sle"), "==": ("oeq", "eq"), "!=": ("une", "ne")}


def _arithmetic(real: str, whole: str, neutral: int | None = None, reflected: bool = False) -> Callable[..., Value]:
    def method(self: Value, other: Any) -> Value:
        if type(other) is int and other == neutral and self.kind not in REAL:
            return self
        a, b = self.code.alike(*((other, self) if reflected else (self, other)))
        return a.derive(f"{real if a.kind in REAL else whole} {a}, {b.name}")

    return method


class Value:
    """A scalar, or a vector of `lanes`. Where they meet, scalars and Python's numbers are spread over the lanes."""

    __slots__ = ("code", "kind", "lanes", "name")

    def __init__(self, code: Function, kind: str, lanes: int, name: str) -> None:
        self.code, self.kind, self.lanes, self.name = code, kind, lanes, name

    @property
    def type(self) -> str:
        return type_of(self.kind, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def derive(self, text: str, kind: str | None = None) -> Value:
        return self.code.assign(kind or self.kind, self.lanes, text)

    __add__ = __radd__ = _arithmetic("fadd contract", "add", 0)
    __mul__ = __rmul__ = _arithmetic("fmul contract", "mul", 1)
    __sub__, __rsub__ = _arithmetic("fsub contract", "sub", 0), _arithmetic("fsub contract", "sub", None, True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", None, True)
    __floordiv__, __mod__ = _arithmetic("", "sdiv", 1), _arithmetic("", "srem")  # towards zero
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")

    def __neg__(self) -> Value:
        return self.derive(f"fneg {self}") if self.kind in REAL else 0 - self

    def __abs__(self) -> Value:
        return self.intrinsic("fabs") if self.kind in REAL else select(self < 0, -self, self)

    def compare(self, how: str, other: Any) -> Value:
        a, b = self.code.alike(self, other)
        real, whole = _COMPARISONS[how]
        return a.derive(f"{f'fcmp {real}' if a.kind in REAL else f'icmp {whole}'} {a}, {b.name}", "i1")

    def __lt__(self, other: Any) -> Value:
        return self.compare("<", other)

    def __le__(self, other: Any) -> Value:
        return self.compare("<=", other)

    def __gt__(self, other: Any) -> Value:
        return self.code.alike(other, self)[0] < self

    def __ge__(self, other: Any) -> Value:
        return self.code.alike(other, self)[0] <= self

    def to(self, kind: str) -> Value:
        """The same number, as another kind."""
        if kind == self.kind:
            return self
        if kind == "i1":
            return self.compare("!=", 0)
        if kind in REAL:
            how = {"float": "fpext", "double": "fptrunc", "i1": "uitofp"}.get(self.kind, "sitofp")
        elif self.kind in REAL:  # out of range, the result is any number, but it must be one
            whole = self.cast("fptosi", kind)
            return whole.derive(f"freeze {whole}")
        else:
            how = "zext" if self.kind == "i1" else "sext" if int(kind[1:]) > int(self.kind[1:]) else "trunc"
        return self.cast(how, kind)

    def cast(self, how: str, kind: str) -> Value:
        return self.derive(f"{how} {self} to {type_of(kind, self.lanes)}", kind)

    def intrinsic(self, name: str, *others: Any) -> Value:
        operands = self.code.alike(self, *others)
        return self.code.call(f"llvm.{name}.{operands[0].suffix}", *operands, like=operands[0])

    @property
    def suffix(self) -> str:
        return f"v{self.lanes}" * (self.lanes > 1) + (f"f{REAL[self.kind]}" if self.kind in REAL else self.kind)

    def spread(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        if not self.name.startswith("%"):
            return Value(self.code, self.kind, lanes, f"splat ({self})")
        first = Value(self.code, self.kind, lanes, "poison").with_lane(0, self)
        return first.derive(f"shufflevector {first}, {first.type} poison, <{lanes} x i32> zeroinitializer")

    def lane(self, lane: int) -> Value:
        return self.code.assign(self.kind, 1, f"extractelement {self}, i32 {lane}") if self.lanes > 1 else self

    def with_lane(self, lane: int, scalar: Value) -> Value:
        return self.derive(f"insertelement {self}, {scalar}, i32 {lane}")

    def shuffle(self, other: Value, lanes: Sequence[int]) -> Value:
        return self.code.assign(
            self.kind, len(lanes), f"shufflevector {self}, {other}, {self.code.vector(lanes, 'i32')}"
        )

    def at(self, offset: Any, kind: str = "i8") -> Value:
        """This pointer, moved by so many elements of a kind."""
        if type(offset) is int:
            return self.derive(f"getelementptr {kind}, {self}, i64 {offset}") if offset else self
        return self.code.assign("ptr", offset.lanes, f"getelementptr {kind}, {self}, {offset}")

    def load(self, kind: str, lanes: int = 1, mask: Value | None = None) -> Value:
        """From consecutive addresses, or from a vector of them. Lanes outside `mask` are not read, and give 0."""
        if mask is None:
            return self.code.assign(kind, lanes, f"load {type_of(kind, lanes)}, {self}, align {_alignment(kind)}")
        zero = self.code.constant(0, kind).spread(lanes)
        name = f"gather.{zero.suffix}.v{lanes}p0" if self.lanes > 1 else f"load.{zero.suffix}.p0"
        return self.code.call(
            f"llvm.masked.{name}", self, self.code.constant(_alignment(kind), "i32"), mask, zero, like=zero
        )

    def store(self, value: Value, mask: Value | None = None) -> None:
        alignment = self.code.constant(_alignment(value.kind), "i32")
        if mask is None:
            self.code.line(f"store {value}, {self}, align {alignment.name}")
        else:
            self.code.call(f"llvm.masked.store.{value.suffix}.p0", value, self, alignment, mask)


def type_of(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


def _alignment(kind: str) -> int:
    return 1 if kind == "i8" else 4


def select(condition: Value, a: Any, b: Any) -> Value:
    a, b = condition.code.alike(a, b, lanes=condition.lanes)
    return a.derive(f"select {condition}, {a}, {b}")


def smaller(a: Any, b: Any) -> Any:
    """`b`, unless `a` is below it: so a NaN in `b` is kept."""
    return select(a < b, a, b) if isinstance(a, Value) or isinstance(b, Value) else min(a, b)


def larger(a: Any, b: Any) -> Value:
    return select(a > b, a, b)


class Variable:
    """A value that changes. LLVM keeps it in a register."""

    def __init__(self, first: Value) -> None:
        self.first, self.slot = first, first.code.scratch(first.type)
        self.set(first)

    def get(self) -> Value:
        return self.first.derive(f"load {self.first.type}, {self.slot}")

    def set(self, value: Any) -> None:
        self.first.code.line(f"store {self.first.code.alike(value, self.first)[0]}, {self.slot}")


class Module:
    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.globals: list[str] = []
        self.functions: dict[str, str] = {}  # names by text, so that equal kernels are compiled once

    def __str__(self) -> str:
        functions = [text.replace("@self", f"@{name}", 1) for text, name in self.functions.items()]
        return "\n".join([*self.declarations.values(), *self.globals, *functions])


class Function:
    def __init__(self, module: Module, *kinds: str, returns: str = "void") -> None:
        self.module, self.returns, self.numbers = module, returns, itertools.count()
        self.slots: list[str] = []
        self.lines: list[str] = []
        self.kinds = kinds
        self.arguments = [Value(self, kind.split()[0], 1, f"%a{place}") for place, kind in enumerate(kinds)]

    def finish(self, name: str | None = None, attributes: str = "") -> str:
        """Add it to the module, and return its name. Only one that is given a name can be called from outside."""
        arguments = ", ".join(f"{kind} {x.name}" for kind, x in zip(self.kinds, self.arguments))
        head = f'define {"" if name else "internal "}{self.returns} @self({arguments}) noinline nounwind "no-builtins"'
        last = "ret void" if self.returns == "void" else "unreachable"
        text = "\n".join([f"{head} {attributes} {{", *self.slots, *self.lines, last, "}" + f" ; {name}" * bool(name)])
        return self.module.functions.setdefault(text, name or f"f.{len(self.module.functions)}")

    def line(self, text: str) -> None:
        self.lines.append(text)

    def assign(self, kind: str, lanes: int, text: str) -> Value:
        name = f"%v{next(self.numbers)}"
        self.lines.append(f"{name} = {text}")
        return Value(self, kind, lanes, name)

    def scratch(self, type_: str) -> Value:
        name = f"%v{next(self.numbers)}"
        self.slots.append(f"{name} = alloca {type_}")
        return Value(self, "ptr", 1, name)

    def constant(self, number: Any, kind: str = "i64") -> Value:
        if isinstance(number, Value):
            return number
        if kind not in REAL:
            return Value(self, kind, 1, str(int(number)))
        with np.errstate(over="ignore"):
            exact = float(np.float32(number) if kind == "float" else number)
        return Value(self, kind, 1, "0x" + struct.pack(">d", exact).hex())

    def vector(self, numbers: Sequence[int], kind: str) -> Value:
        return Value(self, kind, len(numbers), f"<{', '.join(f'{kind} {int(number)}' for number in numbers)}>")

    def alike(self, *operands: Any, lanes: int = 1) -> list[Value]:
        kind = "i64"
        for x in operands:
            if isinstance(x, Value):
                kind, lanes = x.kind, max(lanes, x.lanes)
        return [self.constant(x, kind).spread(lanes) for x in operands]

    def call(self, name: str, *arguments: Any, like: Value | None = None) -> Any:
        values = [self.constant(x) for x in arguments]
        returns, target = like.type if like else "void", name if name.startswith("%") else f"@{name}"
        if name.startswith("llvm."):
            self.module.declarations[name] = f"declare {returns} @{name}({', '.join(x.type for x in values)})"
        text = f"call {returns} {target}({', '.join(map(str, values))})"
        return self.assign(like.kind, like.lanes, text) if like else self.line(text)

    def leave(self, value: Any = None) -> None:
        self.line("ret void" if value is None else f"ret {self.constant(value, self.returns)}")
        self.line(f"b{next(self.numbers)}:")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        n = next(self.numbers)
        self.line(f"br {condition}, label %then{n}, label %end{n}\nthen{n}:")
        yield
        self.line(f"br label %end{n}\nend{n}:")

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        n = next(self.numbers)
        self.line(f"br label %test{n}\ntest{n}:")
        self.line(f"br {condition()}, label %body{n}, label %end{n}\nbody{n}:")
        yield
        self.line(f"br label %test{n}\nend{n}:")

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        if type(start) is int and type(stop) is int and start < stop <= start + step:
            yield start
            return
        counter = Variable(self.constant(start))
        with self.repeat(lambda: counter.get() < stop):
            i = counter.get()
            yield i
            counter.set(i.derive(f"add nsw {i}, {step}"))
