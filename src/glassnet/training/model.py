"""The model: a graph with its weights, and everything that users do with one."""

from __future__ import annotations

import copy
import os
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet.backends import check_choice
from glassnet.errors import GlassnetError, ShapeError
from glassnet.graph.node import FLOAT, Node, topological
from glassnet.graph.primitive import input_, param
from glassnet.graph.program import everything
from glassnet.nn.define import whole
from glassnet.nn.optimizers import Adam, Optimizer
from glassnet.training import feeding
from glassnet.training.computation import Engine
from glassnet.training.fitting.checkpoint import Checkpoint
from glassnet.training.fitting.epochs import epochs_of
from glassnet.training.fitting.fit import Callback, Fit, History
from glassnet.training.fitting.moments import Moments, MomentState
from glassnet.training.fitting.recording import Recording
from glassnet.training.fitting.stepper import Stepper
from glassnet.training.fitting.team import Ranks, Team
from glassnet.training.inference import evaluation
from glassnet.training.inference.prediction import Predictor
from glassnet.training.inference.stream import Stream
from glassnet.training.objective import ACTIVATIONS, Objective, named_cost
from glassnet.training.params import Params, name_layers
from glassnet.training.summary import Table, summarise

if TYPE_CHECKING:
    from mpi4py.MPI import Comm

Path = str | os.PathLike[str]
Loss = str | Node | Sequence[str | Node | None] | None


class Model:
    """A network that trains, predicts, saves and shows itself.

    `loss` is a name, for which the outputs are logits; or a scalar node; or a list of those, which are summed.
    In a list, a name belongs to the output at the same place. Inputs that only the loss needs are the targets.

    >>> import glassnet as gn
    >>> x = gn.Input(2)
    >>> model = gn.Model(x, gn.Dense(1)(x), loss="mse")
    >>> history = model.fit([[0, 1], [1, 0]], [2, 3], epochs=200, optimizer=gn.SGD(0.2), verbose=False)
    >>> model.predict([[0, 1], [1, 0]]).round(2)
    array([[2.],
           [3.]], dtype=float32)
    """

    def __init__(
        self,
        inputs: Node | Sequence[Node],
        outputs: Node | Sequence[Node],
        loss: Loss = None,
        seed: int = 0,
        backend: str | None = None,
        threads: int | None = None,
    ) -> None:
        check_choice(backend, threads)
        self.engine = Engine(backend, threads, whole(seed, "seed", 0))
        self.inputs, self.outputs = _nodes(inputs, "inputs"), _nodes(outputs, "outputs")
        self.single_output = isinstance(outputs, Node)
        self.losses = self._losses(loss)
        costs = [cost for cost in self.losses if isinstance(cost, Node)]
        self.nodes = topological([*self.inputs, *self.outputs, *costs])
        self.features, self.targets = self._sort_inputs(costs)
        self.predictions = [
            ACTIVATIONS[name](output) if isinstance(name, str) else output
            for output, name in zip(self.outputs, [*self.losses, *[None] * len(self.outputs)])
        ]

        self.layer_names = name_layers(node.label for node in everything(self.nodes) if node.label)
        self.params = Params((self.name_of(node), node) for node in self.nodes if node.op is param)
        for name, cell in self.params.cells.items():
            cell.fill(self.engine.seed, name)
        self.frozen = {name for name, cell in self.params.cells.items() if not cell.trainable}
        tracked = {x for node in self.nodes if node.op.name == "batch_norm" for x in node.inputs[3:]}
        self.statistics = [name for name, node in self.params.nodes.items() if node in tracked]

        self.metadata: dict[str, Any] = {}  # saved with the model, as JSON
        self.optimizer: Optimizer | None = None  # the one last used
        self.moments = Moments()
        self.steps = self.epochs = 0  # done so far, which decides the next shuffle and the next random numbers
        self.recording: Recording | None = None
        self._cache: dict[Hashable, Any] = {}
        self._predictors: dict[bool, Predictor] = {}

    def _losses(self, loss: Loss) -> list[str | Node | None]:
        repeats = len(self.outputs) if isinstance(loss, str) else 1  # a name serves every output
        listed = list(loss) if isinstance(loss, list | tuple) else [loss] * repeats
        for place, cost in enumerate(listed):
            if isinstance(cost, str) and place < len(self.outputs):
                named_cost(cost, self.outputs[place])
            elif cost is not None and not (isinstance(cost, Node) and cost.type == ((), FLOAT)):
                raise ShapeError(
                    f"expected a loss to be the name of one for an output, or a scalar node, got {cost!r}; "
                    "reduce a node with gn.mean"
                )
        return listed  # type: ignore[return-value]

    def _sort_inputs(self, costs: list[Node]) -> tuple[list[Node], list[Node]]:
        needed = [x for x in topological(self.outputs) if x.op is input_]
        judged = [x for x in topological(costs) if x.op is input_ and x not in needed]
        if any(x.op is not input_ for x in self.inputs) or len(set(self.inputs)) < len(self.inputs):
            raise GlassnetError(f"expected the inputs to come from gn.Input, each once, got {self.inputs}")
        if missing := [x for x in needed if x not in self.inputs]:
            raise GlassnetError(f"the outputs depend on {missing[0]}, which is not among the inputs; add it to them")
        self.inputs += [x for x in judged if x not in self.inputs]
        return [x for x in self.inputs if x not in judged], [x for x in self.inputs if x in judged]

    def name_of(self, node: Node) -> str:
        """A weight's or layer's name, such as "conv1.weight" or "conv1"; for other nodes, the operator's."""
        layer = self.layer_names.get(node.label, node.op.name) if node.label else node.op.name
        role = node.attrs["cell"].role if node.op is param else ""
        return f"{layer}.{role}" if role else layer

    def cached(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def objective(self, soft: frozenset[int] = frozenset()) -> tuple[Objective, list[Node]]:
        """The loss, and the inputs that `y` fills. The named losses at the places `soft` take probabilities."""

        def make() -> tuple[Objective, list[Node]]:
            named = {
                place: named_cost(name, self.outputs[place], place in soft)
                for place, name in enumerate(self.losses)
                if isinstance(name, str)
            }
            costs: list[Any] = [named.get(place, cost) for place, cost in enumerate(self.losses) if cost is not None]
            if not costs:
                raise GlassnetError('this model has no loss; make it with one, such as loss="cross_entropy"')
            return Objective(costs), [cost.inputs[1] for cost in named.values()] + self.targets

        return self.cached(soft, make)

    @property
    def trainable(self) -> dict[str, Node]:
        return {name: node for name, node in self.params.nodes.items() if name not in self.frozen}

    def freeze(self, *names: str) -> None:
        """Keep these layers or weights as they are in training; with no names, all of them."""
        self.frozen |= self._matching(names)

    def unfreeze(self, *names: str) -> None:
        self.frozen -= self._matching(names).difference(self.statistics)

    def _matching(self, names: Sequence[str]) -> set[str]:
        found = {name: {full for full in self.params if f"{full}.".startswith(f"{name}.")} for name in names}
        for name in names:
            if not found[name]:
                raise GlassnetError(f"no layer or weight is named {name!r}; the model has {', '.join(self.params)}")
        return set().union(*found.values()) if names else set(self.params)

    def use(
        self,
        backend: str | EllipsisType | None = ...,
        threads: int | EllipsisType | None = ...,
        seed: int | None = None,
    ) -> Model:
        """Run on another back end, thread count or seed from now on. The weights stay, as does what is not given."""
        backend = self.engine.backend if isinstance(backend, EllipsisType) else backend
        threads = self.engine.threads if isinstance(threads, EllipsisType) else threads
        check_choice(backend, threads)
        self.engine = Engine(backend, threads, self.engine.seed if seed is None else whole(seed, "seed", 0))
        self._cache, self._predictors = {}, {}
        return self

    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        epochs: int = 1,
        batch_size: int = 64,
        optimizer: Optimizer | None = None,
        validation: float | tuple[Any, ...] | None = None,
        patience: int | None = None,
        shuffle: bool = True,
        window: int | None = None,
        callbacks: Sequence[Callback] = (),
        record: bool | int = False,
        checkpoint: Path | None = None,
        resume: bool = False,
        comm: Comm | None = None,
        verbose: bool = True,
    ) -> History:
        """Train from the present weights, and return each epoch's scores.

        `x` and `y` are arrays, lists of sequences, or for several inputs lists or dicts of those. `x` alone may
        be an iterable of `(x, y)` batches. `validation` is a share of the rows, or `(x, y)`. With `patience`,
        training stops after that many epochs without a lower validation loss, and keeps the best weights.
        `window` cuts sequences into pieces of that many steps, with an update for each and the state carried on.
        Each of `callbacks` gets `(model, history)` after every epoch, and returns True to stop. `record` keeps
        that many snapshots for `inspect`. `checkpoint` names a file that keeps the run, and with `resume` the same
        call goes on from there. With `comm`, the ranks of that MPI communicator share each batch.
        """
        with Team() if comm is None else Ranks(comm, self) as team:
            stepper = Stepper(self, self._choose(optimizer), window, team)
            source = epochs_of(stepper, x, y, whole(epochs, "epochs"), batch_size, validation, shuffle)
            fit = Fit(stepper, source, patience, callbacks)
            return fit.run(epochs, Checkpoint(checkpoint, resume), record, verbose)

    def step(self, x: Any, y: Any = None, *, optimizer: Optimizer | None = None) -> float:
        """One update on one batch. Returns the loss before it."""
        stepper = Stepper(self, self._choose(optimizer), undo=self.cached("undo", lambda: deque(maxlen=2)))
        feed = stepper.checked(feeding.feed(self, x, y)._replace(tasks=()))
        (losses,) = stepper.one_batch(feed)
        return float(losses[0])

    def _choose(self, optimizer: Optimizer | None) -> Optimizer:
        if not isinstance(optimizer, Optimizer | None):
            raise GlassnetError(f"expected an optimiser such as gn.Adam(1e-3), got {optimizer!r}")
        self.optimizer = optimizer or self.optimizer or Adam()
        return self.optimizer

    def predict(self, x: Any, *, training: bool = False) -> Any:
        """The outputs as arrays: probabilities, under a loss given by name. A list of sequences gives a list."""
        if training not in self._predictors:
            self._predictors[training] = Predictor(self, training)
        return self._predictors[training].predict(self, x)

    def evaluate(self, x: Any, y: Any = None) -> dict[str, float]:
        """The loss, with accuracy for classes, AUROC and average precision for two, and R² for regression."""
        return evaluation.evaluate(self, feeding.feeds(self, x, y))

    def gradients(self, x: Any, y: Any = None, *, training: bool = False) -> dict[str, np.ndarray]:
        """The gradient of the loss on these samples, for each weight that is not frozen."""
        return evaluation.gradients(self, feeding.feed(self, x, y), training)

    def stream(self) -> Stream:
        """A function that takes one step of a batch of sequences at each call, and carries the state."""
        return Stream(self)

    def summary(self) -> Table:
        """The graph as a table of shapes, weights and floating-point operations."""
        return summarise(self)

    def profile(self, x: Any, y: Any = None, *, batch_size: int = 64, optimizer: Optimizer | None = None) -> Table:
        """Where a training step's time goes, kernel by kernel. The weights stay as they are."""
        from glassnet.training.profile import profile

        return profile(self, x, y, batch_size, optimizer)

    def inspect(self, x: Any = None, y: Any = None, **options: Any) -> Any:
        """A report of every step of the network on these samples. It shows in a notebook, and has `.save`."""
        from glassnet.view.report import inspect

        return inspect(self, x, y, **options)

    def save(self, path: Path, **options: Any) -> None:
        """Write the model in the format that the suffix names. An old file is replaced in one step."""
        from glassnet.formats import save

        save(self, path, **options)

    def load_weights(self, source: Mapping[str, Any] | Path) -> None:
        """Take all weights from a mapping, a file, or a folder of text dumps. If one does not fit, none changes."""
        from glassnet.formats.weights import read_weights

        self.params.update(read_weights(source, self.params))

    def __bytes__(self) -> bytes:
        """The content of its safetensors file."""
        from glassnet.formats.native import dumps

        return dumps(self)

    def __reduce__(self) -> tuple[Any, ...]:
        from glassnet.formats.native import loads

        if self.optimizer:
            self.moments.hand_to(self.optimizer)
        return loads, (bytes(self),), (self.engine, self.optimizer, self.moments.state())

    def __setstate__(self, state: tuple[Engine, Optimizer | None, MomentState]) -> None:
        self.engine, self.optimizer, moments = state
        if self.optimizer:
            self.moments.hand_to(self.optimizer)
            self.moments.restore(moments)

    def __copy__(self) -> Model:
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        weights = sum(np.prod(cell.shape, dtype=int) for cell in self.params.cells.values())
        return f"<Model {[x.shape for x in self.features]} -> {[y.shape for y in self.outputs]}, {weights:,} weights>"


def _nodes(value: Any, name: str) -> list[Node]:
    nodes = list(value) if isinstance(value, list | tuple) else [value]
    if not nodes or not all(isinstance(node, Node) for node in nodes):
        raise GlassnetError(f"expected {name} to be a node or a list of nodes, built from gn.Input, got {value!r}")
    return nodes
