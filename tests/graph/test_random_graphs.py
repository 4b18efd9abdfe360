"""The random programs reach every primitive, and their comparison notices a wrong back end."""

import numpy as np
import pytest
from random_graphs import EXTREMES, OPERATORS, assert_matches_oracle, extreme_case, random_case

from glassnet.backends.array import ArrayExecutable, Interpreter
from glassnet.graph.primitive import Primitive
from glassnet.graph.program import by_rows, everything
from glassnet.graph.sizes import concrete
from glassnet.graph.text import check_graph

SIMPLIFIED_AWAY = {"identity", "stop_gradient", "bounded"}


@pytest.fixture(scope="module")
def random_cases():
    return [random_case(seed) for seed in range(120)]


def test_cases_reach_every_primitive(random_cases):
    reached = {node.op.name for case in random_cases for node in everything(case.program.nodes)}
    assert reached == set(Primitive.all) - SIMPLIFIED_AWAY


def test_cases_have_updates_short_batches_and_unequal_lengths(random_cases):
    assert any(case.program.updates and case.rows > case.batch for case in random_cases)
    assert any(case.rows % case.batch for case in random_cases)
    assert any(case.lengths is not None and np.ptp(case.lengths) for case in random_cases)


def test_programs_pass_the_checker(random_cases):
    for case in random_cases:
        check_graph(case.program.nodes)


def test_a_seed_repeats_its_case(random_cases):
    again = random_case(7)
    assert again.text == random_cases[7].text
    assert_matches_oracle(random_cases[7], ArrayExecutable(random_cases[7].program, random_cases[7].batch))
    np.testing.assert_equal(again.expected, random_cases[7].expected)


def test_a_slightly_wrong_product_is_noticed(monkeypatch):
    case, right = random_case(1, operators=["dense"]), Interpreter.contract
    monkeypatch.setattr(Interpreter, "contract", lambda *args, **attrs: right(*args, **attrs) * np.float32(1.002))
    with pytest.raises(AssertionError, match="seed 1"):
        assert_matches_oracle(case, ArrayExecutable(case.program, case.batch))


@pytest.mark.parametrize(("name", "dtype"), EXTREMES)
def test_float32_numpy_meets_the_bounds_on_extreme_values(name, dtype):
    case = extreme_case(name, dtype)
    assert_matches_oracle(case, ArrayExecutable(case.program, 1))


@pytest.mark.parametrize("seed", range(20))
def test_a_row_of_a_padded_batch_equals_that_row_alone(seed):
    case = random_case(seed, "ragged", sorted(set(OPERATORS) - {"centre", "batch_norm", "noise", "scan"}))
    y = case.program.outputs[0]
    for row, length in enumerate(case.lengths[: min(case.batch, 3)]):
        given = {
            x: array[row:][tuple(map(slice, concrete(x.shape, 1, length)))] if by_rows(x) else array
            for x, array in zip(case.program.inputs, case.arrays)
        }
        (alone,) = Interpreter(1, length, "float64").evaluate([y], given)
        np.testing.assert_allclose(case.expected[0][row:][tuple(map(slice, alone.shape))], alone, 1e-5, 1e-6)
