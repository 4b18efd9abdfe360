"""The hardware's peak: a loop of independent float32 multiply-adds, on every core at once."""

import ctypes
import functools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
from llvmlite import ir

CORES = len(os.sched_getaffinity(0))
TURNS = 20_000_000


@functools.cache
def peak_flops(cpu: str | None = None) -> float:
    """Operations a second over all cores, at best, with the instructions of the host or of the LLVM CPU `cpu`."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = "" if cpu else llvm.get_host_cpu_features().flatten()
    # Enough chains to hide the latency of every pipe, and few enough to stay in registers.
    lanes, chains = (16, 24) if "+avx512f" in features else (4, 24) if "+neon" in features else (8, 12)
    machine = llvm.Target.from_default_triple().create_target_machine(cpu or llvm.get_host_cpu_name(), features)
    with llvm.create_mcjit_compiler(llvm.parse_assembly(str(_loop(lanes, chains))), machine) as engine:
        engine.finalize_object()
        loop = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(engine.get_function_address("loop"))

        def rate(core: int) -> float:
            os.sched_setaffinity(0, {core})  # of this thread alone
            start = time.thread_time()
            loop(0.5)
            return 2 * lanes * chains * TURNS / (time.thread_time() - start)

        with ThreadPoolExecutor(CORES) as pool:
            return max(sum(pool.map(rate, os.sched_getaffinity(0))) for _ in range(8))


def _loop(lanes: int, chains: int) -> ir.Module:
    """Each chain starts at another value and repeats `value = value * x + x`, so that none can be folded away."""
    module, real, whole = ir.Module(), ir.FloatType(), ir.IntType(32)
    vector = ir.VectorType(real, lanes)
    multiply_add = ir.Function(module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f32")
    total = ir.Function(module, ir.FunctionType(real, [real, vector]), f"llvm.vector.reduce.fadd.v{lanes}f32")
    function = ir.Function(module, ir.FunctionType(real, [real]), "loop")
    entry, body, end = (function.append_basic_block() for _ in range(3))

    builder = ir.IRBuilder(entry)
    x = builder.insert_element(vector([0.25] * lanes), function.args[0], whole(0))
    builder.branch(body)

    builder.position_at_end(body)
    starts = [whole(0), *(vector([float(chain + lane) for lane in range(lanes)]) for chain in range(chains))]
    turn, *values = carried = [builder.phi(start.type) for start in starts]
    following = [builder.add(turn, whole(1)), *(builder.call(multiply_add, [value, x, x]) for value in values)]
    for phi, start, after in zip(carried, starts, following):
        phi.add_incoming(start, entry)
        phi.add_incoming(after, body)
    builder.cbranch(builder.icmp_signed("<", following[0], whole(TURNS)), body, end)

    builder.position_at_end(end)
    builder.ret(builder.call(total, [real(0), functools.reduce(builder.fadd, following[1:])]))
    return module
