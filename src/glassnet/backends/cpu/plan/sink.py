"""Computing a long sequence step by step within the one loop that reads it, so that it never fills memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from glassnet.backends.cpu.expressions import Access, Axis, Buffer, Substitution, load, volume
from glassnet.backends.cpu.machine import FLOAT_BYTES, OWN_CACHE
from glassnet.backends.cpu.statements import Kernel, Loop, Statement, expanded, kernels

FEWEST_USES = 32  # of each weight in one step, or the product is faster over all steps at once


def sink_into_loops(body: Sequence[Statement]) -> list[Statement]:
    uses = Counter(x.buffer for kernel in kernels(body) for x in kernel.accesses)
    makers = {x.stores[0].access.buffer: x for x in body if isinstance(x, Kernel)}
    result: dict[Statement, Statement] = {}
    for statement in body:
        result[statement] = loop = statement
        pending = [x.buffer for kernel in kernels([loop]) for x in kernel.loads] if isinstance(loop, Loop) else []
        while pending:
            maker = makers.get(pending.pop())
            if maker in result and isinstance(loop, Loop) and (sunk := _sunk(maker, loop, uses)):
                result[statement] = loop = sunk
                pending += [x.buffer for x in maker.loads]
                del result[maker]
    return list(result.values())


def _sunk(maker: Kernel, loop: Loop, uses: Counter[Buffer]) -> Loop | None:
    ((made, _, mode),) = maker.stores
    stack, inside = made.buffer, list(kernels([loop]))
    reads = [x for kernel in inside for x in kernel.loads if x.buffer is stack]
    dimensions = {x.dimension(loop.axis) for x in reads}
    if stack.home != "arena" or stack.initial is not None or stack.nbytes <= OWN_CACHE or mode != "set":
        return None
    if uses[stack] != len(reads) + 1 or len(dimensions) > 1 or (d := dimensions.pop()) is None:
        return None
    time = made.indices[d].axis
    if time is None or made.dimension(time) != d or not _fits(maker, time, inside):
        return None

    element = Buffer(stack.shape[:d] + stack.shape[d + 1 :], stack.room[:d] + stack.room[d + 1 :], stack.dtype)

    def one_step(access: Access) -> Access:
        return Access(element, access.indices[:d] + access.indices[d + 1 :])

    moved = maker.substituted(Substitution({time: loop.axis}, {}))
    moved = replace(
        moved,
        axes=tuple(axis for axis in maker.axes if axis is not time),
        stores=(moved.stores[0]._replace(access=one_step(made)),),
        outer=(loop.axis,),
    )
    use = Substitution({}, {x: load(one_step(x)) for x in reads})
    return replace(loop, body=[moved, *expanded(loop.body, {kernel: [kernel.substituted(use)] for kernel in inside})])


def _fits(maker: Kernel, time: Axis, inside: Sequence[Kernel]) -> bool:
    """Whether a product's weights are used enough in one step, and have room beside the loop's own."""
    if not maker.factors:
        return True
    weights = sum(maker.footprint(x) for x in maker.loads if time not in x.axes)
    others = sum(k.footprint(x) for k in inside if k.factors for x in k.loads if x.buffer.home == "weights")
    used_enough = volume(maker.axes + maker.reduced) // time.room * FLOAT_BYTES >= FEWEST_USES * weights
    return used_enough and (weights + others <= OWN_CACHE or weights < others // 8)
