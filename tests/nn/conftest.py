"""Fixtures for the tests of operators."""

import numpy as np
import pytest

from glassnet.backends import NAMES


@pytest.fixture(params=NAMES)
def backend(request):
    return request.param


@pytest.fixture
def normal():
    """Draws float32 arrays of the given shape, the same ones in every run."""
    generator = np.random.default_rng(0)
    return lambda *shape: generator.standard_normal(shape).astype(np.float32)
