"""What each pass of the planner does to a small graph."""

import itertools

import numpy as np
import pytest

import glassnet as gn
from glassnet.backends.cpu.executable import CpuExecutable
from glassnet.backends.cpu.machine import Machine
from glassnet.backends.cpu.plan import make_plan
from glassnet.backends.cpu.plan.labelling import Tie, best_labels
from glassnet.backends.cpu.statements import Loop, Pieces, format_plan, kernels
from glassnet.graph.node import topological
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.primitive import input_
from glassnet.graph.program import make_program
from glassnet.graph.sizes import BATCH


def plan_of(y, parts=1, batch=64, time=1):
    with Lowering().active():
        program = make_program([x for x in topological([y]) if x.op is input_], lower([y]))
    return make_plan(program, Machine(16, 32, parts), batch, time)


def products(plan):
    return [kernel for kernel in kernels(plan.step) if kernel.factors]


def test_bias_and_activation_fuse_into_the_product():
    plan = plan_of(gn.relu(gn.Dense(32)(gn.Input(20))))
    assert format_plan(plan.step).splitlines() == [
        "stage:",
        "    for i1<batch i2<32* over i3<20:",
        "        set c4[i1, i2*] from c5[i1, i3*] w6[i2*, i3] w7[i2*]",
    ]


def test_a_narrow_layer_takes_its_vectors_along_another_axis():
    (kernel,) = products(plan_of(gn.Dense(1)(gn.Input(500))))
    assert kernel.vector.size == 500


def test_convolutions_run_channels_last_a_few_samples_at_a_time():
    plan = plan_of(gn.mean(gn.Conv2d(32, 3)(gn.relu(gn.Conv2d(32, 3)(gn.Input((1, 28, 28))))), (2, 3)))
    assert [kernel.vector.size for kernel in products(plan)] == [32, 32]
    (pieces,) = [x for stage in plan.step for x in stage.body if isinstance(x, Pieces)]
    assert (
        max(buffer.room[0] for buffer in plan.buffers if buffer.home == "arena" and len(buffer.room) == 4)
        == pieces.size
        < 8
    )


@pytest.mark.parametrize("parts", [2, 4, 16])
def test_threads_share_samples_where_there_are_enough_and_else_weights(parts):
    x = gn.Input((20, 64))
    assert {kernel.split.size for kernel in products(plan_of(gn.GRU(64)(x), parts, batch=256))} == {BATCH}
    wide = plan_of(gn.Dense(1500)(gn.Input(1500)), parts, batch=2)
    assert [kernel.split.size for kernel in products(wide)] == [1500]


def test_a_tiny_step_stays_on_one_thread():
    assert plan_of(gn.Dense(8)(gn.Input(8)), parts=4).machine.parts == 1


def test_a_weight_that_is_needed_both_ways_is_transposed_once_before_the_steps():
    encoder = gn.Dense(64)
    plan = plan_of(encoder(gn.Input(256)) @ encoder.weight)
    assert len(plan.prepare) == 1
    assert len(list(kernels(plan.step))) == 2


@pytest.mark.parametrize("threads", [1, 2])
def test_a_weight_is_read_in_place_after_its_update(threads):
    first = np.linspace(-1, 1, 512 * 512, dtype=np.float32).reshape(512, 512)
    x, weight = gn.Input(512), gn.Param(first)
    with Lowering().active():
        new = weight * 0.5 + 1
        program = make_program([x], [x @ new.T], {weight: new})
    executable = CpuExecutable(program, threads, batch=16, guarded=True)
    assert not [buffer for buffer in executable.plan.buffers if buffer.home == "arena" and buffer.room == first.shape]
    (found,) = executable.run((np.eye(32, 512, dtype=np.float32),), 32)
    np.testing.assert_allclose(found, np.vstack([first.T[:16] / 2 + 1, first.T[16:32] / 4 + 1.5]), 1e-6)


def test_a_long_sum_is_taken_in_blocks():
    (kernel,) = products(plan_of(gn.Dense(1024)(gn.Input(8192)), batch=256))
    assert kernel.block[0].size == 8192 > kernel.block[1]


def test_a_scan_is_one_loop_whatever_its_length():
    short, long = (plan_of(gn.LSTM(32)(gn.Input((None, 32))), time=time) for time in (64, 4096))
    assert len(list(kernels(short.step))) == len(list(kernels(long.step)))
    assert sum(isinstance(x, Loop) for stage in long.step for x in stage.body) == 1


def test_a_long_sequence_is_projected_within_its_loop():
    plan = plan_of(gn.LSTM(64)(gn.Input((500, 16)))[:, -1])
    assert all(kernel.outer for kernel in products(plan))
    assert max(buffer.nbytes for buffer in plan.buffers if buffer.home == "arena") == 501 * 64 * 64 * 4


def test_labels_change_together_where_no_single_change_pays():
    names = [f"node {number}" for number in range(6)]
    costs = {name: {"a": 0, "b": gain} for name, gain in zip(names, [-3, -3, -3, 1, 50, 50])}
    agree = [("a", "a"), ("b", "b")]
    ties = [
        Tie(*pair, {(x, y): price * (x != y) for x in "ab" for y in "ab"}, agree)
        for pair, price in zip(itertools.pairwise(names), [20, 20, 20, 2, 20])
    ]
    labels, cost = best_labels(costs, ties)
    assert ("".join(labels.values()), cost) == ("bbbbaa", -6)


def test_a_deep_chain_compiles():
    def chain(x):
        for _ in range(1500):
            x = (x * 0.5 + 1).T
        return x

    np.testing.assert_allclose(gn.jit(chain)(np.zeros((3, 3))), 2)


def test_a_cell_runs_along_a_multiple_of_time():
    x = gn.Input((None, 4))
    y = gn.GRU(3)(gn.reshape(x, (x.shape[0], -1, 2)))
    data = np.random.default_rng(0).random((5, 7, 4))
    np.testing.assert_allclose(gn.Model(x, y).predict(data), gn.Model(x, y, backend="numpy").predict(data), atol=1e-6)
