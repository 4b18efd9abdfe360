"""Compiled code against the float64 oracle, with NaN in all memory that it should not read."""

import dataclasses
import os

import numpy as np
import pytest
from random_graphs import EXTREMES, assert_matches_oracle, extreme_case, random_case

from glassnet.backends.cpu import executable
from glassnet.backends.cpu.executable import CpuExecutable
from glassnet.backends.cpu.plan import block, pieces, prefetch, sink, split
from glassnet.backends.cpu.statements import Loop, Pieces, kernels
from glassnet.backends.cpu.target import Target

HOST = Target.host()
TARGETS = [HOST, *(Target(HOST.triple, cpu) for cpu in HOST.older)]
SEEDS = range(*map(int, os.environ.get("GLASSNET_GRAPHS", "0:90").split(":")))


def planned_as_large(seed, monkeypatch):
    """The graphs are small, so costs are bent until they get the threads, blocks and pieces of large ones."""
    monkeypatch.setattr(split, "MUSTER", -(10**9))
    monkeypatch.setattr(executable, "MUSTER", 0)
    monkeypatch.setattr(split, "BARRIER", [0, 400, 5][seed // 5 % 3])
    monkeypatch.setattr(split, "MOVED", [0, 0.15, 0.01][seed // 5 % 3])
    if seed // 4 % 2:
        for module, name, value in [
            (block, "FEWEST_TERMS", 2),
            (pieces, "FEWEST_USES", 1),
            (sink, "FEWEST_USES", 1),
            (prefetch, "FEWEST_RUNS", 1),
        ]:
            monkeypatch.setattr(module, name, value)
            monkeypatch.setattr(module, "OWN_CACHE", 1024)
    case = random_case(seed)
    target = TARGETS[seed % len(TARGETS)]
    return case, CpuExecutable(case.program, 1 + seed % 5, case.batch, case.room, target=target, guarded=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_matches_the_oracle(seed, monkeypatch):
    case, compiled = planned_as_large(seed, monkeypatch)
    assert_matches_oracle(case, compiled)
    for first, again in zip(case.results(compiled), case.results(compiled)):
        np.testing.assert_array_equal(first, again)
    compiled.check_gaps()


def test_the_random_graphs_reach_every_kind_of_plan():
    missing = {"block", "partial sums", "pieces", "prefetch", "barriers in a loop"}
    for seed in range(90):
        with pytest.MonkeyPatch.context() as monkeypatch:
            step = planned_as_large(seed, monkeypatch)[1].plan.step
        found = {
            "block": any(kernel.block for kernel in kernels(step)),
            "prefetch": any(kernel.ahead for kernel in kernels(step)),
            "partial sums": any(kernel.split in kernel.reduced for kernel in kernels(step)),
            "pieces": any(isinstance(x, Pieces) for stage in step for x in stage.body),
            "barriers in a loop": any(isinstance(x, Loop) for x in step),
        }
        if not (missing := {kind for kind in missing if not found[kind]}):
            break
    assert not missing


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.cpu)
@pytest.mark.parametrize(("name", "dtype"), EXTREMES)
def test_extreme_values_match_the_oracle(name, dtype, target):
    case = extreme_case(name, dtype)
    assert_matches_oracle(case, CpuExecutable(case.program, target=target, guarded=True))


def test_a_wrong_result_and_a_stray_write_would_show():
    case = random_case(0)
    compiled = CpuExecutable(case.program, 1, case.batch, case.room, guarded=True)
    other = dataclasses.replace(case, arrays=tuple(x + (x.dtype.kind == "f") for x in case.arrays))
    other.arrays = case.arrays
    with pytest.raises(AssertionError):
        assert_matches_oracle(other, compiled)
    compiled.arena[-1] = 0
    with pytest.raises(AssertionError, match="outside its buffer"):
        compiled.check_gaps()
