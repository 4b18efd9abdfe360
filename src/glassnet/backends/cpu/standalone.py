"""Programs as an object file that needs no library, heap or threads."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from glassnet.backends.cpu.emit.ir import Function, Module, Value
from glassnet.backends.cpu.emit.steps import Caller
from glassnet.backends.cpu.expressions import Buffer
from glassnet.backends.cpu.machine import LINE
from glassnet.backends.cpu.plan import Plan, make_plan
from glassnet.backends.cpu.plan.memory import Region, set_strides
from glassnet.backends.cpu.target import Target
from glassnet.graph.cell import Cell
from glassnet.graph.program import Program, shortest_time
from glassnet.graph.sizes import has_time

SPARE_DATA = 4096  # for tables that LLVM makes


class Standalone(NamedTuple):
    code: bytes
    workspace_bytes: int
    data_bytes: int  # in WebAssembly, the weights lie below this address


def standalone(
    functions: Mapping[str, Program], triple: str | None = None, cpu: str | None = None, time: int = 1
) -> Standalone:
    """Each program becomes `void name(inputs..., outputs..., workspace)` for one sample, with its weights built in.

    One that has a time axis takes the length too, as a last int32, and returns 0, or -1 if that is too short or above
    `time`. Cells that any of the programs update lie in the workspace, where all share them.
    """
    triple = triple or llvm.get_process_triple()
    wasm = triple.startswith("wasm")
    target = Target(triple, cpu or "", "+simd128" if wasm else "")
    changing = dict.fromkeys(cell for program in functions.values() for cell in program.updates)
    state = {cell: Buffer(cell.shape, cell.shape, "float32", "caller") for cell in changing}
    for buffer in state.values():
        set_strides(buffer, target.machine)
    shared = Region(state.values())

    module, blobs, workspace_bytes = Module(), dict[bytes, str](), 0
    for name, program in functions.items():
        plan = make_plan(
            program, target.machine, 1, time, {cell: state[cell] for cell in program.cells if cell in state}
        )
        arena = Region((x for x in plan.buffers if x.home == "arena"), shared.nbytes)
        workspace_bytes = max(workspace_bytes, arena.nbytes + LINE)
        weights = {
            buffer: blobs.setdefault(blob, f"@weights.{len(blobs)}") for buffer, blob in _constants(plan).items()
        }
        timed = any(has_time(dim) for node in (*program.inputs, *program.nodes) for dim in node.shape)
        lengths = range(shortest_time(program.nodes), time + 1) if timed else None
        code = _function(module, plan, shared.offsets | arena.offsets, weights, lengths)
        code.finish(name, f'"wasm-export-name"="{name}"' * wasm)

    for blob, name in blobs.items():
        text = "\\" + blob.hex("\\")
        module.globals.append(f'{name} = private constant [{len(blob)} x i8] c"{text}", align {LINE}')
    return Standalone(target.compile(str(module)), workspace_bytes, sum(map(len, blobs)) + SPARE_DATA)


def _constants(plan: Plan) -> dict[Buffer, bytes]:
    cells: dict[Buffer, Cell] = {buffer: cell for cell, buffer in plan.cells.items()}
    blobs = {}
    for buffer in plan.buffers:
        if buffer.home == "weights":
            buffer.initial = cells[buffer].value if buffer in cells else buffer.initial
            blobs[buffer] = Region([buffer]).allocate().tobytes()
    return blobs


def _function(
    module: Module, plan: Plan, offsets: Mapping[Buffer, int], weights: Mapping[Buffer, str], lengths: range | None
) -> Function:
    timed = lengths is not None
    code = Function(module, *["ptr"] * (len(plan.arguments) + 1), *["i32"] * timed, returns="i32" if timed else "void")
    time: Any = code.arguments[-1].to("i64") if timed else 1
    if lengths is not None:
        with code.when((time < lengths.start) | (time >= lengths.stop)):
            code.leave(-1)
    workspace = code.arguments[len(plan.arguments)]
    aligned = workspace.at(-workspace.cast("ptrtoint", "i64") & LINE - 1)
    pointers = dict(zip(plan.arguments, code.arguments)) | {
        x: Value(code, "ptr", 1, name) for x, name in weights.items()
    }

    def pointer(buffer: Buffer) -> Value:
        # States do not move with the alignment, so that a copy of the workspace holds the same ones.
        return pointers.get(buffer) or (aligned if buffer.home == "arena" else workspace).at(offsets[buffer])

    Caller(code, plan.machine, pointer, 1, time).run(plan.step)
    code.leave(0 if timed else None)
    return code
