"""Taking a few samples at a time through a run of kernels, so that the values between them stay in the cache."""

from collections import Counter
from collections.abc import Sequence

from glassnet.backends.cpu.expressions import Axis, Buffer, volume
from glassnet.backends.cpu.machine import FLOAT_BYTES, OWN_CACHE, Machine, ceiling
from glassnet.backends.cpu.statements import Kernel, Pieces, Stage, Statement, kernels, read, written
from glassnet.backends.work import power_of_two

FEWEST_USES = 128  # of each weight within a piece, or fetching the weights would show
MOST_NEEDED = 8  # a kernel that needs more samples for that takes the whole batch


def into_pieces(body: Sequence[Statement], batch: object, machine: Machine) -> list[Statement]:
    """`batch` is the size of the axes that count samples."""
    uses = Counter(x.buffer for kernel in kernels(body) for x in kernel.accesses)
    return [Stage(_Runs(batch, machine, uses).of(x.body)) if isinstance(x, Stage) else x for x in body]


class _Runs:
    def __init__(self, batch: object, machine: Machine, uses: Counter[Buffer]) -> None:
        self.batch, self.machine, self.uses = batch, machine, uses
        self.result: list[Statement] = []
        self.run: dict[Kernel, Axis] = {}
        self.later: list[Statement] = []  # what must wait for the run to end

    def of(self, body: Sequence[Statement]) -> list[Statement]:
        for x in body:
            if isinstance(x, Kernel) and (axis := self.sample_axis(x)):
                if _depends(x, self.later) or not self.fits(x, axis):
                    self.close()
                self.run[x] = axis
            elif _depends(x, [*self.run, *self.later]):
                self.later.append(x)
            else:
                self.result.append(x)
        self.close()
        return self.result

    def sample_axis(self, kernel: Kernel) -> Axis | None:
        adds = all(store.mode == "add" and store.value is kernel.reduction for store in kernel.stores)
        found = [axis for axis in kernel.axes + kernel.reduced if axis.size == self.batch]
        if len(found) != 1 or found[0] is kernel.vector or (found[0] in kernel.reduced and not adds):
            return None
        axis = found[0]
        if kernel.split is not (axis if self.machine.parts > 1 else None):
            return None
        return axis if _fewest_samples(kernel, axis) <= MOST_NEEDED else None

    def fits(self, kernel: Kernel, axis: Axis) -> bool:
        """Whether each sample needs only its own values from the run."""
        return all(
            x.dimension(axis) is not None and x.dimension(axis) == y.dimension(other_axis)
            for other, other_axis in self.run.items()
            for changed in [written([kernel, other])]
            for x in kernel.accesses
            for y in other.accesses
            if x.buffer is y.buffer and x.buffer in changed
        )

    def close(self) -> None:
        run, accesses = self.run, [(x, k, axis) for k, axis in self.run.items() for x in k.accesses]
        each = {x.buffer: k.footprint(x) // axis.room for x, k, axis in accesses if axis in x.axes}
        share = max(self.machine.shares(next(iter(run.values())))) if run else 0
        most = max(1, OWN_CACHE // 2 // max(1, sum(each.values())))
        size = max([1 << most.bit_length() - 1, *(_fewest_samples(*item) for item in run.items())])
        if written(run).isdisjoint(read(run)) or 2 * size > share:
            self.result += run
        else:
            self.result.append(Pieces(size, run))
            inside, made = Counter(x.buffer for x, _, axis in accesses if x.dimension(axis) is not None), written(run)
            for x, _, axis in accesses:
                buffer, d = x.buffer, x.dimension(axis)
                private = buffer.home == "arena" and buffer in made and inside[buffer] == self.uses[buffer]
                if private and d is not None and d != buffer.inner:
                    buffer.rolling = d
                    buffer.room = (*buffer.room[:d], size * self.machine.parts, *buffer.room[d + 1 :])
        self.result += self.later
        self.run, self.later = {}, []


def _fewest_samples(kernel: Kernel, axis: Axis) -> int:
    weights = max((kernel.footprint(x) // FLOAT_BYTES for x in kernel.accesses if axis not in x.axes), default=0)
    needed = ceiling(FEWEST_USES * weights * axis.room, volume(kernel.axes + kernel.reduced)) if kernel.factors else 1
    return power_of_two(max(1, needed))


def _depends(statement: Statement, earlier: Sequence[Statement]) -> bool:
    targets, changed = written([statement]), written(earlier)
    return not changed.isdisjoint(targets | read([statement])) or not targets.isdisjoint(read(earlier))
