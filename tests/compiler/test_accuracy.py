"""The vector maths, in units of the last place."""

import math

import numpy as np
import pytest

import glassnet as gn

SAMPLES = np.random.default_rng(0).integers(0, 2**32, 200_000, np.uint32).view(np.float32)
EVERY_SIZE = np.concatenate([SAMPLES[np.abs(SAMPLES) > 1e-30], np.linspace(-86, 88, 200_001, dtype=np.float32)])
EVERY_SIZE = np.concatenate([EVERY_SIZE, np.linspace(-5, 5, 200_000, dtype=np.float32)])
REFERENCES = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
}


def worst_error(found, exact):
    normal = (np.abs(exact) > 1e-37) & (np.abs(exact) < 3e38)
    return np.max(np.abs(found[normal] - exact[normal]) / np.spacing(np.abs(exact[normal]).astype(np.float32)))


@pytest.mark.parametrize("name", REFERENCES)
def test_a_function_is_within_four_ulp(name):
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](EVERY_SIZE.astype(np.float64))
    assert worst_error(gn.jit(getattr(gn, name))(EVERY_SIZE), exact) <= 4


def test_a_power_is_within_four_ulp():
    generator = np.random.default_rng(0)
    a, b = np.exp(generator.normal(0, 2, 200_000), dtype=np.float32), generator.normal(0, 9, 200_000).astype(np.float32)
    assert worst_error(gn.jit(gn.power)(a, b), a.astype(np.float64) ** b) <= 4


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("shape", [(2**24,), (2**12, 2**12)])
def test_a_long_sum_does_not_drift(shape, threads):
    assert gn.jit(gn.mean, threads=threads)(np.full(shape, 0.1, np.float32)) == pytest.approx(0.1, rel=1e-5)
