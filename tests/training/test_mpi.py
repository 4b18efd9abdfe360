"""Real MPI ranks against one process."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from training import rank
from training.models import assert_same_weights

import glassnet as gn

ERRORS = {
    "failing_callback": "division by zero",
    "bad_label_on_one_rank": "got label 3",
    "other_data_on_each_rank": "with all the data",
    "fewer_batches_on_one_rank": "same batches",
    "nan_in_the_data": "row 3 of x holds nan",
    "summed_loss": "use gn.mean",
    "other_epochs_on_each_rank": "expected epochs to be 1, got 2",
    "other_rate_on_each_rank": "learning rate to be cosine(peak=1",
    "rate_changed_on_one_rank": "learning rate to be 0.001, got 0.5",
    "option_changed_on_one_rank": "optimiser to be Adam 0.0",
    "batch_norm_of_small_batches": "two rows on each rank",
    "contrastive_loss": "rows depend on each other, as they do through matmul",
    "centred_rows": "through mean",
    "batch_norm_of_single_rows": "batch_size of 4 at least",
    "no_communicator": "such as MPI.COMM_WORLD",
}
EQUAL = [run.__name__ for run in rank.AS_ONE_PROCESS]


def launch(folder, count, names):
    command = [Path(sys.executable).with_name("mpiexec"), "-n", str(count), sys.executable, rank.__file__, *names]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "MPIEXEC_TIMEOUT": "120"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


class Job:
    def __init__(self, folder, count, names):
        self.folder, self.process = folder, launch(folder, count, names)
        assert self.process.returncode == 0, self.process.stderr
        self.ranks = [pickle.loads((folder / f"{number}.pickle").read_bytes()) for number in range(count)]

    def agreed(self, name):
        """The weights and the history, which are the same on all ranks."""
        first, *others = (results[name] for results in self.ranks)
        assert not isinstance(first, Exception), first
        np.testing.assert_equal(others, [first] * len(others))
        return first[:2]


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    others = ["batch_norm", "resumed", "interrupted_and_resumed", "unbroken"]
    return Job(tmp_path_factory.mktemp("two"), 2, [*ERRORS, *EQUAL, *others])


@pytest.fixture(scope="module")
def three_ranks(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("three"), 3, EQUAL)


@pytest.mark.parametrize("name", EQUAL)
def test_ranks_give_the_result_of_one_process(two_ranks, three_ranks, name):
    alone, expected = getattr(rank, name)(verbose=False)
    for job in two_ranks, three_ranks:
        weights, history = job.agreed(name)
        assert_same_weights(alone, weights, 1e-4)
        assert history == {key: pytest.approx(values, abs=1e-4) for key, values in expected.items()}
    assert len(expected["loss"]) < 30


def test_ranks_end_with_one_set_of_running_statistics(two_ranks):
    assert not np.allclose(two_ranks.agreed("batch_norm")[0]["norm.running_var"], 1)


def test_ranks_on_one_host_share_its_cores(two_ranks):
    from glassnet.backends.cpu.threads import allowance

    assert two_ranks.ranks[0]["batch_norm"][2] == max(1, allowance() // 2)


@pytest.mark.parametrize("name", ["resumed", "interrupted_and_resumed"])
def test_ranks_resume_to_the_same_bits(two_ranks, name):
    np.testing.assert_equal(two_ranks.agreed(name), two_ranks.agreed("unbroken"))


def test_only_the_first_rank_prints(two_ranks):
    assert two_ranks.process.stderr.count("epoch 4/4") == 1 and "2 ranks" in two_ranks.process.stderr


@pytest.mark.parametrize(("name", "message"), ERRORS.items())
def test_an_error_on_any_rank_is_raised_on_all(two_ranks, name, message):
    assert all(isinstance(results[name], Exception) and message in str(results[name]) for results in two_ranks.ranks)


def test_the_last_checkpoint_outlives_an_error(two_ranks):
    assert gn.load(two_ranks.folder / "failed.safetensors").epochs == 1


def test_an_error_within_a_step_ends_the_job(tmp_path):
    process = launch(tmp_path, 2, ["failing_within_a_step"])
    assert process.returncode and "rank 1: MemoryError: no room for the gradient" in process.stderr
    assert "TIMED OUT" not in process.stdout + process.stderr
