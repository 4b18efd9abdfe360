"""Each kind of sick network is named, and a sound one is not."""

import numpy as np
import pytest

import glassnet as gn

X = np.random.default_rng(0).normal(size=(30, 8)).astype(np.float32)
Y = X[:, :1]


def stack(activation, depth=1):
    h = x = gn.Input(8)
    for _ in range(depth):
        h = activation(gn.Dense(8)(h))
    return gn.Model(x, gn.Dense(1)(h), loss="mse")


@pytest.mark.parametrize("activation", [gn.relu, gn.tanh, gn.sigmoid])
def test_a_sound_network_has_no_findings(activation):
    assert stack(activation, 2).inspect(X, Y).findings == []


def test_dead_units_are_counted(visit):
    model = stack(gn.relu)
    model.params["dense1.bias"] = [-100] * 5 + [0] * 3
    (finding,) = visit(model.inspect(X, Y)).get_by_role("listitem").all_inner_texts()
    assert finding.startswith("Dead units: 5 of the 8 in relu")
    assert model.inspect(X[:2], Y[:2]).findings == []  # too few to tell


@pytest.mark.parametrize(
    ("model", "scale", "words"),
    [
        (stack(gn.tanh), 100, "of the values of tanh lie at its limits"),
        (stack(gn.sigmoid, 8), 1, "Vanishing gradients: that of dense1.weight"),
        (stack(gn.relu), 1000, "Exploding gradients"),
        (stack(gn.log), 1, "log is the first stage to turn NaN, at sample 0: its operands are finite"),
    ],
)
def test_faults_are_named(model, scale, words):
    (finding,) = model.inspect(X * scale, Y).findings
    assert words in finding


def test_nan_is_traced_to_the_data_or_a_weight_and_the_page_still_opens(visit):
    model, spoilt = stack(gn.relu), X.copy()
    spoilt[7, 2] = np.nan
    assert "input is the first stage to turn NaN, at sample 7: the data" in model.inspect(spoilt, Y).findings[0]
    model.params["dense2.bias"] = [np.nan]
    assert "dense2.bias holds" in visit(model.inspect(X, Y)).get_by_role("listitem").inner_text()
    assert "dense2.bias holds" in model.inspect().findings[0]
