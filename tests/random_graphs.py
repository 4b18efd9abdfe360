"""Seeded random programs, each with the results that the float64 interpreter gives for it."""

import contextlib
import math
import random
from dataclasses import dataclass, field

import numpy as np

import glassnet as gn
from glassnet.backends.array import ArrayExecutable
from glassnet.graph.autodiff import gradients
from glassnet.graph.elementwise import Elementwise
from glassnet.graph.node import BOOL, FLOAT, INT, Type, topological
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.primitive import Primitive, constant, param, placeholder
from glassnet.graph.program import Program, by_rows, make_program, shortest_time
from glassnet.graph.sizes import BATCH, TIME, UNBOUNDED, Size, concrete, has_time
from glassnet.graph.structure import gather
from glassnet.graph.text import format_graph
from glassnet.nn import normalisation, recurrent

SIZES = (1, 2, 3, 3, 5, 8, 16, 17, 33, 70)
MOST_ELEMENTS = 30_000
TOLERANCE = 2e-4  # of an array's largest value, or of 1
MODES = ("fixed", "batch", "time", "ragged")  # as in jit; then with BATCH; with TIME too; with a length for each row


@dataclass
class Case:
    """Compile `program` for `batch` and `room`, then call `run(arrays, rows, time)`."""

    program: Program
    arrays: tuple
    text: str
    rows: int = 1
    batch: int = 1
    time: int = 1
    room: int = 1
    lengths: np.ndarray | None = None
    bounds: tuple[float, float] | None = None  # each element's relative and absolute error, in place of TOLERANCE
    initial: dict = field(init=False)
    expected: list = field(init=False)

    def __post_init__(self):
        self.initial = {cell: cell.value for cell in self.program.cells}
        with np.errstate(over="ignore"):
            exact = self.results(ArrayExecutable(self.program, self.batch, "float64"))
            self.expected = [x.astype(FLOAT) if x.dtype.kind == "f" else x for x in exact]

    def results(self, executable, arrays=None):
        """The outputs with their padding zeroed, then the updated cells, which are put back afterwards."""
        outputs = executable.run(arrays or self.arrays, self.rows, self.time)
        found = [self._unpadded(y, node) for y, node in zip(outputs, self.program.outputs, strict=True)]
        for cell in self.program.updates:
            found.append(cell.value)
            cell.value = self.initial[cell]
        return found

    def _unpadded(self, array, node):
        return array if self.lengths is None else np.where(_is_padding(node, self.lengths), array.dtype.type(0), array)


def _is_padding(node, lengths):
    padding = np.False_
    for axis, dim in enumerate(node.shape):
        if has_time(dim):
            steps = np.arange(dim.at(1, lengths.max())).reshape(-1, *[1] * (node.ndim - axis - 1))
            padding = padding | (steps >= dim.at(1, lengths).reshape(-1, *[1] * (node.ndim - 1)))
    return padding


def assert_matches_oracle(case, executable):
    _compare(case, case.results(executable), TOLERANCE)


def _compare(case, found, tolerance):
    for number, (actual, expected) in enumerate(zip(found, case.expected, strict=True)):
        kind = "output" if number < len(case.program.outputs) else "updated cell, as result"
        rtol, atol = case.bounds or (0, tolerance * max(1, np.abs(expected).max()))
        if expected.dtype != FLOAT:
            rtol = atol = 0
        np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=f"{kind} {number}\n{case.text}", strict=True)


def random_case(seed, mode=None, operators=None):
    """A graph of 1 to 12 operators, with its gradients. `operators` names the members of OPERATORS to draw from."""
    mode = mode or MODES[seed % len(MODES)]
    names = operators or [*OPERATORS, *["dense", "convolution", "convolution", "pool", "cell"] * 2]
    for attempt in range(200):
        with contextlib.suppress(_Unsuitable):
            return _Draw(seed, attempt, mode).case([OPERATORS[name] for name in names])
    raise AssertionError(f"seed {seed} gave no well-conditioned graph")


class _Unsuitable(Exception):
    pass


def _require(condition):
    if not condition:
        raise _Unsuitable


class _Draw(random.Random):
    """One attempt at a case. Every value begins with the batch axis, and may have time as its second."""

    def __init__(self, seed, attempt, mode):
        super().__init__(seed * 1000 + attempt)
        self.numbers = np.random.default_rng([seed, attempt])
        self.title, self.mode = f"seed {seed}, {mode}", mode
        self.batch = self.choice((1, 2, 3, 4, 7, 16, 17, 33))
        self.rows = self.choice((self.batch, self.batch, 2 * self.batch, self.randint(1, 3 * self.batch)))
        self.time = self.choice((1, 2, 5, 9, 12, 17)) if mode in ("time", "ragged") else 1
        self.lead = self.batch if mode == "fixed" else BATCH
        self.given, self.sources, self.values = {}, [], []

    def case(self, operators):
        self.values.append(self.first_input())
        names, wanted = [], self.randint(1, 12)
        for _ in range(10 * wanted):
            operator = self.choice(operators)
            x = self.values[-1] if self.random() < 0.85 else self.choice(self.values)
            with contextlib.suppress(_Unsuitable, gn.ShapeError):
                y = operator(self, x)
                _require(y.shape[:1] == (self.lead,) and 1 < y.ndim < 6 and 0 < self.elements(y.shape) <= MOST_ELEMENTS)
                self.values.append(y)
                names.append(operator.__name__)
            if len(names) == wanted:
                break
        _require(names)
        return self.finish(names)

    def first_input(self):
        if self.mode in ("time", "ragged"):
            shape = (TIME, self.size())
        else:
            images = self.choice((1, 2, 3, 8, 17)), self.randint(3, 12), self.choice((3, 5, 8, 12, 17))
            shape = self.choice([(self.size(),), (self.randint(1, 12), self.size()), images])
        _require(self.elements((self.lead, *shape)) <= MOST_ELEMENTS)
        if self.mode in ("batch", "time") and self.chance(0.25):  # rows of a data set, as `fit` picks them
            data = placeholder(Type((UNBOUNDED, *shape), FLOAT))
            self.given[data] = self.numbers.normal(size=concrete((11, *shape), 1, self.time))
            return gather(data, self.integers((BATCH,), 11))
        self.sources.append(self.input((self.lead, *shape)))
        return self.sources[-1]

    def finish(self, names):
        y = self.values[-1]
        shown = [y, *self.choices(self.values, k=self.chance(0.3))]
        shown += self.choices([y > 0.25, gn.argmax(y, -1), gn.astype(y * 3.3, INT)], k=self.chance(0.3))
        tied = {"softmax", "reduction"} <= set(names)  # a softmax has equal means, between which rounding decides
        _require(not (tied and shown[-1].op.name == "argmax"))
        loss = self.loss(y)
        needed = topological([loss])
        sources = [x for x in self.sources if x in needed and self.chance(0.9)] if self.chance(0.85) else []
        lengths = placeholder(Type((BATCH,), INT)) if self.mode == "ragged" else None
        context = Lowering(training=self.chance(0.8))
        if self.mode == "fixed":
            self.rows, self.batch, context.first_row = 1, 1, constant(0)
        steps, rate = -(-self.rows // self.batch), placeholder(Type((), FLOAT), per_step=True)
        try:
            with context.active():
                outputs = lower([*shown, loss])
                found = dict(zip(sources, gradients(outputs[-1], sources)))
                learnt = [x for x in sources if x.op is param] if self.chance(0.5) else []
                updates = context.updates | {x: x - rate * gn.tanh(found[x]) for x in learnt}
                outputs += [gradient for x, gradient in found.items() if x not in learnt or self.chance(0.2)]
                self.given[rate] = self.numbers.uniform(0.01, 0.05, steps)
                self.given[context.key] = self.numbers.integers(-(2**31), 2**31, steps)
                self.given[context.first_row] = self.numbers.integers(0, 3, steps)
                used = topological([*outputs, *updates.values()])
                inputs = [x for x in self.given if x in used and x.op.name == "input"]
                program = make_program([*inputs, *[lengths] * (lengths is not None)], outputs, updates, lengths)
        except gn.ShapeError as error:
            if "unequal length" not in str(error):
                raise
            raise _Unsuitable from None
        shortest = shortest_time(used)
        _require(shortest <= self.time)
        own = None if lengths is None else self.cut(lengths, shortest)
        room = self.choice((self.time, self.time + 3, 64)) if self.mode in ("time", "ragged") else 1
        sizes = {"rows": self.rows, "batch": self.batch, "time": self.time, "room": room, "lengths": own}
        text = f"{self.title}, {sizes}: {', '.join(names)}\n{format_graph([*shown, loss])}"
        arrays = tuple(np.array(self.given[x], x.dtype) for x in program.inputs)
        return self.vetted(Case(program, arrays, text, **sizes))

    def cut(self, node, shortest):
        """Give each row a length, and sometimes spoil what lies beyond it."""
        lengths = self.given[node] = self.numbers.integers(shortest, self.time + 1, self.rows)
        lengths[self.randrange(self.rows)] = self.time
        if self.chance(0.5):
            for x, array in self.given.items():
                if x.dtype == FLOAT and by_rows(x):
                    self.given[x] = np.where(_is_padding(x, lengths), np.nan, array)
        return lengths

    def vetted(self, case):
        """Refuse a case that rounding decides, as it does at a near tie of relu or max."""
        assert not any(np.isnan(x).any() for x in case.expected), f"padding reached a result\n{case.text}"
        _require(all(np.abs(x.astype(float)).max() < 1e4 for x in case.expected))
        executable = ArrayExecutable(case.program, case.batch)
        nudged = tuple(
            (x * self.numbers.normal(1, 1e-6, x.shape)).astype(FLOAT) if x.dtype == FLOAT else x for x in case.arrays
        )
        try:
            for arrays in (case.arrays, nudged):
                _compare(case, case.results(executable, arrays), TOLERANCE / 10)
        except AssertionError:
            raise _Unsuitable from None
        return case

    def loss(self, y):
        kind = self.choice(["product", "product", "mse", "binary", "classes"])
        if kind == "classes" and isinstance(y.shape[-1], int):
            return gn.cross_entropy(y, self.integers(y.shape[:-1], y.shape[-1]))
        other = self.input(y.shape)
        if kind == "product":
            return gn.sum(y * other)
        # A mean's gradient is small, and would pass any absolute tolerance.
        scale = math.sqrt(self.elements(y.shape))
        return scale * (gn.mse(y, other) if kind == "mse" else gn.binary_cross_entropy(y, gn.sigmoid(other)))

    def chance(self, probability):
        return self.random() < probability

    def size(self):
        return self.choice(SIZES)

    def elements(self, shape):
        return math.prod(max(size, 0) for size in concrete(shape, self.batch, self.time))

    def input(self, shape, dtype=FLOAT, draw=None):
        _require(0 < self.elements(shape) <= MOST_ELEMENTS)
        x = placeholder(Type(shape, dtype))
        self.given[x] = (draw or self.numbers.standard_normal)(concrete(shape, self.rows, self.time))
        return x

    def integers(self, shape, count):
        return self.input(shape, INT, lambda sizes: self.numbers.integers(0, count, sizes))

    def weight(self, *shape, fan_in=1):
        """A parameter, an input or a constant."""
        _require(all(isinstance(dim, int) for dim in shape) and math.prod(shape) <= MOST_ELEMENTS)
        array = self.numbers.normal(0, fan_in**-0.5, shape)
        if self.chance(0.1):
            return constant(array)
        as_input = self.chance(0.7 if self.mode == "fixed" else 0.1)
        self.sources.append(self.input(shape, draw=lambda _: array) if as_input else gn.Param(array))
        return self.sources[-1]

    def bias(self, n):
        return self.weight(n, fan_in=4) if self.chance(0.7) else None

    def partner(self, x):
        """Something that broadcasts with `x`: an earlier value, an input, or a weight."""
        earlier = [y for y in self.values if y.shape == x.shape and y is not x]
        if earlier and self.chance(0.7):
            return self.choice(earlier)
        if self.chance(0.4):
            self.sources.append(self.input((self.lead, *(self.choice((dim, dim, 1)) for dim in x.shape[1:]))))
            return self.sources[-1]
        dims = [1 if isinstance(dim, Size) or self.chance(0.3) else dim for dim in x.shape[1:]]
        return self.weight(*dims[self.randint(0, len(dims)) :])

    def axis(self, x):
        return self.randrange(1, x.ndim)

    def fixed_axis(self, x):
        axis = self.axis(x)
        _require(isinstance(x.shape[axis], int))
        return axis

    def features(self, x, rank=None):
        _require(isinstance(x.shape[-1], int) and rank in (None, x.ndim))
        return x.shape[-1]

    def window(self, x):
        """A size, a stride and a padding for the sequences or images `x`."""
        _require(x.ndim in (3, 4) and not any(map(has_time, x.shape[2:] if x.ndim == 3 else x.shape)))
        size = tuple(self.choice((1, 2, 2, 3, 3, 5)) for _ in x.shape[2:])
        stride = tuple(self.choice((1, 1, 1, 2, 3)) for _ in size)
        sides = tuple((self.randrange(n), self.randrange(n)) for n in size)
        return size, stride, self.choice(["valid", "same", "same", sides, "causal"])


OPERATORS = {}


def _drawn(function):
    OPERATORS[function.__name__] = function
    return function


@_drawn
def activation(draw, x):
    return draw.choice([gn.relu, gn.relu, gn.tanh, gn.sigmoid, gn.gelu, gn.softplus])(x)


@_drawn
def unary(draw, x):
    on_any = [gn.sin, gn.cos, gn.abs, gn.erf, lambda x: -x, lambda x: gn.exp(gn.sin(x)), lambda x: gn.tanh(x) ** 3]
    on_positive = [gn.log, gn.sqrt, lambda x: 1 / x, lambda x: x**-0.7]
    return draw.choice(on_any)(x) if draw.chance(0.6) else draw.choice(on_positive)(gn.square(x) + 0.5)


@_drawn
def binary(draw, x):
    a, b = draw.sample([x, draw.partner(x)], 2)
    return draw.choice(
        [
            a + b,
            a - b,
            a * b,
            a * gn.stop_gradient(b) + b,
            a / (1 + b * b),
            (gn.sigmoid(a) + 0.5) ** gn.tanh(b),
            gn.maximum(a, b),
            gn.minimum(a, b),
            gn.where(a < b, a, 0.5 * b),
            gn.where(a >= 0.1, b, a),
        ]
    )


@_drawn
def integer_maths(draw, x):
    n = draw.integers((draw.lead, *(draw.choice((dim, 1)) for dim in x.shape[1:])), 5)
    mask = draw.input(x.shape, BOOL, lambda sizes: draw.numbers.random(sizes) < 0.6)
    return draw.choice(
        [
            x * (gn.abs(2 - n) - 1),
            gn.where(gn.equal(n, 2), 0.5, x),
            gn.where(n, x, -x),
            gn.where(mask, x, n),
            x * mask + gn.maximum(-n, n * n - 7) / 4,
            x + gn.sum(mask, -1, keepdims=True) / 16 - gn.max(n, -1, keepdims=True) / 4,
            x + gn.astype(gn.tanh(x) * 2.7, INT),
        ]
    )


@_drawn
def reduction(draw, x):
    axes = tuple(draw.sample(range(1, x.ndim), draw.randint(1, x.ndim - 1)))
    return draw.choice([gn.sum, gn.mean, gn.max])(x, axes, keepdims=len(axes) == x.ndim - 1 or draw.chance(0.3))


@_drawn
def centre(draw, x):
    """The reduction may run over the batch."""
    axes = tuple(draw.sample(range(x.ndim), draw.randint(1, x.ndim)))
    return x - draw.choice([gn.mean, gn.max])(x, axes, keepdims=True)


@_drawn
def softmax(draw, x):
    return draw.choice([gn.softmax, gn.log_softmax])(x, draw.axis(x))


@_drawn
def argmax(draw, x):
    return x * (1 + gn.one_hot(gn.argmax(x, -1), draw.features(x)))


@_drawn
def transpose(draw, x):
    _require(x.ndim > 2)
    return gn.transpose(x, (0, *draw.sample(range(1, x.ndim), x.ndim - 1)))


@_drawn
def reshape(draw, x):
    kept = 1 + any(map(has_time, x.shape[1:2]))
    _require(not any(map(has_time, x.shape[kept:])))
    rest, dims = math.prod(x.shape[kept:]), []
    for _ in range(draw.randint(0, 2)):
        dims.append(draw.choice([n for n in range(1, min(rest, 70) + 1) if rest % n == 0]))
        rest //= dims[-1]
    return gn.reshape(x, (*x.shape[:kept], *dims, rest))


@_drawn
def merged_dense(draw, x):
    """The batch is merged with the next axes, and split off again."""
    n, out = draw.features(x), draw.size()
    return gn.reshape(gn.tanh(gn.reshape(x, (-1, n)) @ draw.weight(n, out, fan_in=n)), (*x.shape[:-1], out))


@_drawn
def sliced(draw, x):
    spans = [(1, None), (None, -1), (None, None, 2), (None, None, -1), (-2, None, -2), (1, 4), (2, None, 3), (-3, None)]
    entry = draw.choice([0, -1, None, *(slice(*span) for span in spans)])
    return x[(slice(None),) * draw.axis(x) + (entry,)]


@_drawn
def flip(draw, x):
    return gn.flip(x, draw.axis(x))


@_drawn
def pad(draw, x):
    widths = [(0, 0)] + [(draw.choice((0, 0, 1, 3)), draw.choice((0, 0, 1, 2))) for _ in x.shape[1:]]
    return gn.pad(x, widths, draw.choice((0.0, 0.5)))


@_drawn
def join(draw, x):
    other = gn.broadcast_to(draw.partner(x), x.shape)
    if draw.chance(0.3):
        return gn.stack([x, other], draw.randint(1, x.ndim))
    axis = draw.axis(x)
    return gn.concatenate(draw.sample([x, other[(slice(None),) * axis + (slice(2),)]], 2), axis)


@_drawn
def take(draw, x):
    axis = draw.fixed_axis(x)
    indices = draw.numbers.integers(-x.shape[axis], x.shape[axis], draw.choice([(5,), (17,), (2, 3)]))
    return x[(slice(None),) * axis + (indices,)]


@_drawn
def embedding(draw, x):
    count = draw.size()
    return x + gn.embedding(draw.integers(x.shape[:-1], count), draw.weight(count, draw.features(x)))


@_drawn
def dense(draw, x):
    n, out = draw.features(x), draw.size()
    weight = draw.weight(out, n, fan_in=n)
    y = gn.dense(x, weight, draw.bias(out))
    return gn.tanh(y) @ weight if draw.chance(0.2) else draw.choice([y, gn.relu(y)])


@_drawn
def matmul(draw, x):
    n = draw.features(x)
    _require(x.ndim > 2)
    if draw.chance(0.5):
        scores = x @ gn.transpose(gn.sin(x), (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)) / n
        _require(draw.elements(scores.shape) <= MOST_ELEMENTS)
        return gn.softmax(scores) @ x
    if draw.chance(0.5):
        return draw.weight(draw.size(), x.shape[-2], fan_in=8) @ x
    return x @ draw.choice([draw.weight(n, fan_in=n), draw.weight(*x.shape[1:-2], n, draw.size(), fan_in=n)])


@_drawn
def convolution(draw, x):
    size, stride, padding = draw.window(x)
    shape = draw.choice(SIZES[:-1]), x.shape[2 if x.ndim == 3 else 1], *size
    weight = draw.weight(*shape, fan_in=math.prod(shape[1:]))
    convolve = gn.conv1d if x.ndim == 3 else gn.conv2d
    y = convolve(x, weight, stride, padding, draw.choice((1, 1, 1, 2)), draw.bias(shape[0]))
    y = draw.choice([y, gn.relu(y)])
    return (gn.max_pool1d if x.ndim == 3 else gn.max_pool2d)(y, 2) if draw.chance(0.3) else y


@_drawn
def pool(draw, x):
    size, stride, padding = draw.window(x)
    options = size, draw.choice([stride, None]), padding
    if draw.chance(0.6):
        return (gn.max_pool1d if x.ndim == 3 else gn.max_pool2d)(x, *options)
    return (gn.avg_pool1d if x.ndim == 3 else gn.avg_pool2d)(x, *options, count_padding=draw.chance(0.5))


@_drawn
def noise(draw, x):
    return gn.dropout(x, 0.3, training=True) if draw.chance(0.7) else x + gn.sample_normal(gn.sigmoid(x))


@_drawn
def layer_norm(draw, x):
    n = draw.features(x)
    return gn.layer_norm(x, draw.weight(n), draw.bias(n), eps=0.1)


@_drawn
def batch_norm(draw, x):
    n = x.shape[normalisation.channel_axis(x)]
    learnt = draw.weight(n), draw.weight(n)
    return normalisation.batch_norm(x, *learnt, gn.Param(np.zeros(n)), gn.Param(np.ones(n)), eps=0.1)


@_drawn
def cell(draw, x):
    features, n = draw.features(x, 3), draw.choice(SIZES[:-1])
    function, gates = draw.choice([(recurrent.rnn, 1), (recurrent.gru, 3), (recurrent.lstm, 4)])
    options = {"reverse": draw.chance(0.3), "initial": draw.weight(n) if draw.chance(0.3) else None}
    if gates == 3:
        options["reset_before"] = draw.chance(0.3)
    if n > 4 and draw.chance(0.2):
        options["gain_ih"] = draw.weight(gates * n)
    weights = draw.weight(gates * n, features, fan_in=features), draw.weight(gates * n, n, fan_in=2 * n)
    h = function(x, *weights, draw.bias(gates * n), draw.bias(gates * n), **options)
    return h[:, -1] if draw.chance(0.2) else h


@_drawn
def scan(draw, x):
    """A user's cell, with a count among its states, and sometimes dropout or a second scan within."""
    _require(x.ndim > 2 and not any(map(has_time, x.shape[2:])) and draw.elements(x.shape[1:3]) < 200)
    n = draw.features(x)
    weight, nested, noisy = draw.weight(n, n, fan_in=2 * n), draw.chance(0.3), draw.chance(0.2)

    def step(state, element):
        h, count = state
        if nested:
            element = gn.scan(lambda total, one: (0.5 * total + one, gn.sin(total) + one), element[:, 0], element)[1]
        h = gn.tanh(h @ weight + (gn.dropout(element, 0.2, training=True) if noisy else element))
        return (h, count + 1), h * element

    (h, count), ys = gn.scan(step, (gn.sin(x[:, 0]), 0), x, reverse=draw.chance(0.4))
    return draw.choice([ys, ys + h[:, None], h * gn.reshape(gn.cos(count), (-1, *[1] * (h.ndim - 1)))])


_FLOATS = [np.nan, np.inf, 3e38, 1e10, 3212.0, 89.0, 88.0, 20.0, 3.0, 2.0, 1.0, 0.5, 1e-4, 1e-20, 2e-38, 0.0]
_INTEGERS = [-(2**31), -(2**24) - 1, -7, -1, 0, 1, 2, 31, 65537, 2**31 - 1]
_INTEGERS_ONLY = ["floor_divide", "xor", "shift_right", "to_float32"]
_INTEGERS_TOO = ["add", "subtract", "multiply", "negative", "maximum", "abs", "less", "less_equal", "equal", "to_bool"]
_BINARY = {"add", "subtract", "multiply", "divide", "power", "maximum", "less", "less_equal", "equal", "where"}
EXTREMES = [
    *(
        (name, FLOAT)
        for name, op in Primitive.all.items()
        if isinstance(op, Elementwise) and name not in _INTEGERS_ONLY
    ),
    *((name, INT) for name in _INTEGERS_ONLY + _INTEGERS_TOO),
]


def extreme_case(name, dtype=FLOAT):
    """One member of EXTREMES on NaN, infinities, zeros and the ends of the range, in a vector's body and its tail."""
    values = np.array(_INTEGERS if dtype == INT else [*_FLOATS, *(-x for x in _FLOATS[1:])], dtype)
    if name in ("sin", "cos"):  # beyond this, neighbouring floats are too far apart for a phase to mean much
        values = values[~np.isfinite(values) | (np.abs(values) < 1e4)]
    if name == "to_int32":
        values = values[np.abs(values) < 2**31]
    operands = list(np.meshgrid(values, values, indexing="ij"))[::-1]
    operands = operands if name in _BINARY or name in _INTEGERS_ONLY[:3] else operands[:1]
    if name == "where":
        operands.insert(0, operands[0] < 1)
    if name == "floor_divide":
        operands = [np.maximum(operands[0], 0), np.maximum(operands[1], 1)]
    if name == "shift_right":
        operands[1] = operands[1] % 32
    operands = [np.ascontiguousarray(x) for x in operands]
    operands += [x.ravel()[:-1].copy() for x in operands]
    inputs = [placeholder(Type(x.shape, x.dtype.name)) for x in operands]
    half, op = len(inputs) // 2, Primitive.all[name]
    program = make_program(inputs, [op(*inputs[:half]), op(*inputs[half:])])
    # Results below the normal range may be flushed to zero.
    bounds = 1e-4 if name == "power" else 1e-5, 1e-6 if name in ("sin", "cos") else 2e-38
    return Case(program, tuple(operands), f"{name} of {values}", bounds=bounds)
