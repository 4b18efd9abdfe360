"""The benchmark's networks mean the same in every system, and its machinery runs. Nothing here judges a time."""

import contextlib
import math
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # the benchmarks are not installed

from benchmarks.chart import chart
from benchmarks.layers import Activation, BatchNorm, Conv, Dense, Flatten, LastStep, Pool, Recurrent
from benchmarks.networks import NAMED, Network, random_network
from benchmarks.race import Result, Track, disagreement
from benchmarks.sections import GLASSNET, ONNX_RUNTIME
from benchmarks.systems import glassnet, jax, onnx_runtime

SIGNAL = Conv(5, 4, 2, 2), BatchNorm(), Activation("sigmoid"), Pool("avg", 3), Flatten(), Dense(3)
CELLS = Recurrent("lstm", 7), Recurrent("gru", 5), Recurrent("rnn", 3)
NETWORKS = [
    *(replace(NAMED[name], batch=4).without_dropout() for name in ("dae", "digits")),
    Network("signal", (19, 3), SIGNAL, "mse", 8, "Adam"),
    Network("cells", (6, 2), (*CELLS, LastStep(), Dense(4)), batch=3),
]


def disagree(kind, network, peer):
    return disagreement({system.__name__: getattr(system, kind)(network).answer() for system in (glassnet, peer)})


@pytest.mark.parametrize("network", NETWORKS, ids=lambda network: network.name)
def test_systems_train_and_predict_alike(network):
    assert not disagree("training", network, jax)
    assert not disagree("prediction", network, onnx_runtime)


def test_hand_written_loops_and_streams_agree():
    assert not disagree("hand_loop", NAMED["tiny"], jax)
    assert not disagree("streaming", Network("cells", (6, 2), (*CELLS, Dense(4)), batch=1), onnx_runtime)


def test_another_optimiser_is_a_disagreement():
    tiny = NAMED["tiny"]
    answers = {
        "glassnet": glassnet.training(tiny).answer(),
        "JAX": jax.training(replace(tiny, optimizer="Adam")).answer(),
    }
    assert "but JAX" in disagreement(answers)
    assert disagreement({"glassnet": [math.nan], "JAX": [math.nan]})


def test_every_description_builds_with_the_shapes_it_states():
    for network in [*NAMED.values(), *map(random_network, range(40))]:
        assert glassnet.build(network).outputs[0].shape[1:] == network.output
    assert random_network(5) == random_network(5)


def test_flops_count_no_gradient_for_the_data():
    assert NAMED["mlp"].flops() == 2 * 64 * (2 * 784 * 64 + 3 * 64 * 10)
    assert NAMED["lstm"].flops() == 2 * 64 * 50 * (2 * 96 * 512 + 3 * 128 * 512 + 3 * 128 * 96)


def test_a_race_goes_on_after_a_worker_fails():
    with contextlib.closing(Track(rounds=3)) as track:
        failed = track.race("prediction", replace(NAMED["tiny"], loss="unknown"), [GLASSNET])
        result = track.race("prediction", NAMED["tiny"], [GLASSNET, ONNX_RUNTIME])
    assert failed.fault == "glassnet ended with status 1"
    assert not result.fault
    assert {label: len(rounds) for label, rounds in result.rounds.items()} == {"glassnet": 3, "ONNX Runtime": 3}


def test_the_chart_measures_against_the_faster_peer():
    results = [
        Result(NAMED["tiny"], {"glassnet": [1e-6], "PyTorch": [9e-6], "JAX": [2e-6]}),
        Result(NAMED["gru"], {"glassnet": [1e-3], "PyTorch": [8e-3], "JAX": [9e-3]}),
    ]
    words = " ".join(ElementTree.fromstring(chart(results)).itertext())
    assert "4.0× the faster of PyTorch and JAX" in words
    assert "8.0×, 1,000 µs" in words
