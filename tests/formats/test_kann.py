"""KANN's models give the results that KANN computed for them, and behave as ordinary models."""

from pathlib import Path

import numpy as np
import pytest

import glassnet as gn

CASES = sorted(path.stem for path in Path(__file__).resolve().parents[3].glob("shared/kann/cases/*.kan"))


@pytest.fixture
def cases(shared):
    return shared / "kann/cases"


def flat(arrays):
    return np.concatenate([array.ravel() for array in arrays.values()])


def test_all_cases_are_found(cases):
    assert len(CASES) == 33


@pytest.mark.parametrize("name", CASES)
def test_output_cost_and_gradient_match_kann(cases, name):
    model, case = gn.load(cases / f"{name}.kan"), np.load(cases / f"{name}.npz")
    np.testing.assert_allclose(model.predict(case["x"]), case["out"], rtol=1e-4, atol=1e-5)
    assert model.evaluate(case["x"], case["y"])["loss"] == pytest.approx(case["cost"], rel=1e-4, abs=1e-6)
    if "grad" in case:
        truth, tolerance = (case["grad_true"], 1e-3) if "grad_true" in case else (case["grad"], 1e-5)
        np.testing.assert_allclose(flat(model.gradients(case["x"], case["y"])), truth, rtol=1e-3, atol=tolerance)
