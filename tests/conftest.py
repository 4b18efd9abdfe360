"""The surroundings of all tests, and the fixtures that any may use."""

import gc
import os
import tempfile
from pathlib import Path

import pytest

COSTLY_FIXTURES = ["walkthrough", "browser", "demo", "two_ranks", "random_cases"]


def pytest_configure(config):
    """Workers and subprocesses inherit this, so they share caches that start empty and are not the user's."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="glassnet-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ.update(
            GLASSNET_CACHE=folder.name,
            GLASSNET_DATA=f"{folder.name}/data",
            JAX_COMPILATION_CACHE_DIR=f"{folder.name}/jax",
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
            OPENBLAS_NUM_THREADS="1",  # idle threads would spin on the other worker's core
        )


@pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to one worker, which makes it once."""
    for item in items:
        if costly := [name for name in COSTLY_FIXTURES if name in item.fixturenames]:
            item.add_marker(pytest.mark.xdist_group(costly[0]))


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all the packages that the tests import


@pytest.fixture(scope="session")
def shared():
    """The folder of outside test files, which lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"outside test files are missing: {folder}")
    return folder
