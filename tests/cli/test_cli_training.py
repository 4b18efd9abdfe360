"""The networks that `train` takes, its flags, and runs that are cut short or shared."""

import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import glassnet as gn

TRAIN = "train birds.csv --epochs 3 -o m.safetensors"


def weights(file="m.safetensors"):
    return np.concatenate([array.ravel() for array in gn.load(file).params.values()])


def test_a_command_repeats_its_result_and_each_flag_changes_it(call, birds):
    def trained(flag):
        call(f"{TRAIN} --backend numpy {flag}")
        return weights().tobytes()

    flags = ["", "--seed 1", "--rate 0.1", "--batch-size 7", "--optimizer rmsprop", "--optimizer sgd"]
    flags += ["--schedule constant", "--weight-decay 0.1", "--clip-norm 0.01", "--validation 0.5", "--ignore island"]
    results = [trained(flag) for flag in flags]
    assert len(set(results)) == len(flags) and trained("") == results[0]


def test_the_back_ends_agree(call, birds):
    losses = [call(f"{TRAIN} --json --backend {name} --threads 2").json["loss"] for name in ("numpy", "cpu", "jax")]
    assert losses[1:] == pytest.approx(losses[:1] * 2, rel=1e-3)


def test_patience_stops_early_and_reports_the_kept_epoch(call, birds, write_csv):
    write_csv("noise.csv", **birds | {"species": np.random.default_rng(0).permutation(birds["species"])})
    result = call("train noise.csv --epochs 200 --patience 2 --rate 0.03 --json -o m.safetensors")
    shown = [float(line.split()[7]) for line in result.err.splitlines() if line.startswith("epoch")]
    assert result.json["epochs"] == len(shown) < 50
    assert result.json["val_loss"] == pytest.approx(min(shown), abs=1e-4) != shown[-1]


def test_a_layer_list_builds_what_it_says(glassnet, call):
    np.savez("a.npz", x=np.zeros((4, 3, 12, 12), np.float32), y=[0, 1, 0, 1])
    layers = "conv:4:5,batchnorm,pool,conv:6:3:2,tanh,dropout,7"
    call(f"train a.npz --net {layers} --backend numpy --epochs 1 -o m.safetensors")
    lines = glassnet("summary m.safetensors").out.splitlines()
    operators = "input conv2d batch_norm relu max_pool2d conv2d tanh dropout flatten dense relu dense"
    assert [line.split()[1] for line in lines[1:13]] == operators.split()
    shapes = {name: array.shape for name, array in gn.load("m.safetensors").params.items()}
    assert (shapes["conv1.weight"], shapes["fc1.weight"], shapes["fc2.weight"]) == ((4, 3, 5, 5), (7, 54), (2, 7))


NETS = """
import glassnet as gn
print("loading")

def body(x):
    return gn.tanh(gn.Dense(5, name="mine")(x))

def whole(x, outputs):
    return gn.Dense(outputs, name="mine")(x)

def model():
    x = gn.Input(4)
    return gn.Model(x, gn.Dense(3, name="mine")(x * [1e-4, 1, 1, 1]), loss="cross_entropy")

def broken(x):
    return gn.Conv1d(4, 3)(x)

def nothing(x):
    pass
"""


@pytest.mark.parametrize(("function", "layers"), [("body", {"mine", "output"}), ("whole", {"mine"})])
def test_a_network_from_a_function(glassnet, birds, function, layers):
    Path("nets.py").write_text(NETS)
    assert glassnet(f"{TRAIN} --net nets.py:{function} --rate 0.1 --json").json["accuracy"] > 0.9
    assert {name.split(".")[0] for name in gn.load("m.safetensors").params} == layers


def test_a_whole_model_from_a_function_learns_the_files_names(call, birds):
    Path("nets.py").write_text(NETS)
    call(f"{TRAIN} --net nets.py:model")
    names = call("predict m.safetensors birds.csv").column()
    assert len(names) == 120 and set(names) <= {"auk", "gull", "tern"}


def test_a_slip_in_a_function_gives_its_line(refused, birds):
    Path("nets.py").write_text(NETS)
    assert "nets.py, line 16: ShapeError" in refused(f"{TRAIN} --net nets.py:broken")
    assert "nothing returned NoneType" in refused(f"{TRAIN} --net nets.py:nothing")
    assert "body, whole, model" in refused(f"{TRAIN} --net nets.py")


def test_a_saved_model_trains_on_with_a_layer_frozen(call, birds):
    first = call(f"{TRAIN} --json").json
    more = call("train birds.csv --net m.safetensors --freeze fc1 --epochs 3 --json -o more.safetensors").json
    before, after = gn.load("m.safetensors").params, gn.load("more.safetensors").params
    assert more["loss"] < first["loss"]
    assert [name for name in before if not np.array_equal(before[name], after[name])] == ["fc2.weight", "fc2.bias"]


# A background job, as the tests may be, passes on to its children that it ignores Ctrl-C.
HEEDING = "import os, signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); os.execv(sys.argv[1], sys.argv[1:])"


def interrupt(glassnet, line, launcher=()):
    """The pipe is too small for a run's lines, so the run cannot end before the signal comes."""
    with glassnet.start(line, launcher=[sys.executable, "-c", HEEDING, *launcher], pipesize=4096) as process:
        next(line for line in process.stderr if line.startswith("epoch 2/"))
        process.send_signal(signal.SIGINT)
        err = process.stderr.read()
    assert process.returncode == 130 and "Traceback" not in err
    return err


def test_ctrl_c_keeps_the_work_and_the_old_model(glassnet, birds):
    Path("m.safetensors").write_text("the old model")
    assert "m.interrupted.safetensors" in interrupt(glassnet, "train birds.csv --epochs 1000000 -o m.safetensors")
    assert Path("m.safetensors").read_text() == "the old model"
    assert gn.load("m.interrupted.safetensors").steps >= 16


def test_a_resumed_run_equals_an_unbroken_one(glassnet, call, birds):
    line = "train birds.csv --net 8,dropout --epochs 150 --batch 60"
    call(f"{line} -o unbroken.safetensors")
    assert "--resume" in interrupt(glassnet, f"{line} --checkpoint run.safetensors -o m.safetensors")
    assert not Path("m.safetensors").exists()
    resumed = call(f"{line} --checkpoint run.safetensors --resume -o m.safetensors")
    assert "epoch 1/" not in resumed.err
    np.testing.assert_array_equal(weights(), weights("unbroken.safetensors"))


def test_two_ranks_train_as_one_process_does_and_speak_once(glassnet, call, birds):
    call(TRAIN)
    shared = glassnet("train birds.csv --epochs 3 --mpi --json -o two.safetensors", launcher=["mpiexec", "-n", "2"])
    assert shared.json["epochs"] == 3 and shared.err.count("epoch 3/3") == 1
    np.testing.assert_allclose(weights("two.safetensors"), weights(), atol=1e-4)


def test_ctrl_c_keeps_the_work_of_two_ranks(glassnet, birds):
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", "2"]
    err = interrupt(glassnet, "train birds.csv --epochs 1000000 --mpi -o m.safetensors", launcher)
    assert "Abort" not in err and gn.load("m.interrupted.safetensors").steps >= 16


def test_ranks_refuse_standard_input(glassnet, birds):
    line, rows = "train - --mpi -o m.safetensors", Path("birds.csv").read_text()
    assert "name a file" in glassnet(line, stdin=rows, launcher=["mpiexec", "-n", "2"], status=1).err


def test_an_error_on_one_rank_ends_them_all(glassnet, birds):
    result = glassnet("train birds.csv --mpi -o absent/m.safetensors", launcher=["mpiexec", "-n", "2"], status=1)
    assert "cannot write absent/m.safetensors" in result.err


def test_freeze_holds_for_its_own_run_only(call, birds):
    assert "frozen: fc1.bias, fc1.weight" in call(f"{TRAIN} --freeze fc1").err
    call("train birds.csv --net m.safetensors --epochs 1 -o more.safetensors")
    before, after = gn.load("m.safetensors"), gn.load("more.safetensors")
    assert not before.frozen and not np.array_equal(before.params["fc1.weight"], after.params["fc1.weight"])


def test_layers_that_a_model_came_with_frozen_stay_so_and_are_named(call, birds):
    call(TRAIN)
    model = gn.load("m.safetensors")
    model.freeze("fc1.bias")
    model.save("m.safetensors")
    assert "frozen: fc1.bias, fc2.bias" in call(f"{TRAIN} --net m.safetensors --freeze fc2.bias").err
    assert gn.load("m.safetensors").frozen == {"fc1.bias"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ignore beak", "--ignore cannot change how the model takes its input 'beak'"),
        ("--ignore 3", "--ignore cannot change how the model takes its input 'beak'"),
        ("--categorical mass", "--categorical cannot change"),
        ("--target island", "--target cannot change"),
        ("--sequence island", "holds sequences, but the model takes numbers"),
        ("--task numbers", "cannot change a model of classes"),
    ],
)
def test_a_flag_that_a_saved_model_cannot_honour_is_refused(call, refused, birds, flags, message):
    repeated = "--ignore id --categorical island --target species --task classes"
    call(f"{TRAIN} {repeated}")
    call(f"{TRAIN} --net m.safetensors {repeated}")
    assert message in refused(f"{TRAIN} --net m.safetensors {flags}")


def test_an_array_has_no_column_to_ignore(refused):
    np.savez("a.npz", x=np.eye(4), y=[0, 1, 0, 1])
    assert "--ignore has no column" in refused("train a.npz --ignore 2 -o m.safetensors")


def test_training_data_without_a_test_part_gives_no_test_scores(call, refused):
    np.savez("whole.npz", x=np.eye(4), y=[0, 1, 0, 1])
    np.savez("parts.npz", x=np.eye(4), y=[0, 1, 0, 1], x_test=np.eye(4)[:3], y_test=[0, 1, 0])
    for name in ("ant", "bee"):
        Path("photos", name).mkdir(parents=True)
        Image.new("L", (8, 8)).save(f"photos/{name}/0.png")
    for data in ("whole.npz", "photos"):
        assert "has no test part" in refused(f"train {data} -o m.safetensors --test", Path(data).resolve())
    for test, samples in (("parts.npz", 3), ("whole.npz", 4)):
        assert call(f"train parts.npz --test {test} --epochs 1 --json -o m.safetensors").json["samples"] == samples


class TestWeightsFromAModel:
    STILL = "--epochs 1 --rate 0 --backend numpy -o n.safetensors"

    @pytest.mark.parametrize("source", ["m.safetensors", "m.onnx"])
    @pytest.mark.parametrize("flags", ["", "--target mass,beak", "--net conv:4 --ignore island", "--net autoencoder"])
    def test_keep_its_columns_scaling_and_classes(self, call, birds, write_csv, flags, source):
        call(f"{TRAIN} --backend numpy {flags}")
        call("convert m.safetensors m.onnx")
        write_csv("later.csv", **{name: birds[name][45:] for name in ("id", "island", "beak", "mass", "species")})
        call(f"train later.csv --weights {source} {self.STILL} {flags.replace('mass,beak', 'beak,mass')}")
        assert call("predict n.safetensors birds.csv -p").out == call("predict m.safetensors birds.csv -p").out

    def test_keep_its_scaling_on_arrays_of_more_steps(self, call):
        x = np.random.default_rng(0).normal(50, 5, (20, 9, 2))
        np.savez("short.npz", x=x[:, :5], y=x[:, :5, 0])
        np.savez("long.npz", x=x, y=x[..., 0])
        call("train short.npz --net rnn:4 --epochs 1 --backend numpy -o m.safetensors")
        call(f"train long.npz --net rnn:4 --weights m.safetensors {self.STILL}")
        first, second = (gn.load(f"{name}.safetensors", "numpy") for name in "mn")
        np.testing.assert_allclose(second.predict(x)[:, :5], first.predict(x[:, :5]), rtol=1e-6)

    def test_keep_its_alphabet(self, call):
        Path("all.txt").write_text("abcd " * 20)
        Path("some.txt").write_text("db " * 20)
        call("train all.txt --net rnn:4 --epochs 1 --backend numpy -o m.safetensors")
        call(f"train some.txt --net rnn:4 --weights m.safetensors {self.STILL}")
        assert gn.load("n.safetensors").metadata["alphabet"] == " abcd"

    def test_give_new_classes_the_outputs_of_absent_ones(self, call, birds, write_csv):
        call("train birds.csv --epochs 10 --rate 0.03 -o m.safetensors")
        write_csv("later.csv", **birds | {"species": [name.replace("auk", "wren") for name in birds["species"]]})
        assert call(f"train later.csv --weights m.safetensors --json {self.STILL}").json["accuracy"] == 1
        assert gn.load("n.safetensors").metadata["classes"] == ["wren", "gull", "tern"]

    def test_name_the_columns_of_a_whole_model_from_a_function(self, call, birds, write_csv):
        Path("nets.py").write_text(NETS)
        call(f"{TRAIN} --net nets.py:model")
        write_csv("later.csv", **{name: birds[name] for name in ("beak", "mass", "island", "species")})
        call(f"train later.csv --net nets.py:model --weights m.safetensors {self.STILL}")
        assert call("predict n.safetensors birds.csv -p").rows == call("predict m.safetensors birds.csv -p").rows

    def test_of_other_data_are_refused_unless_bare(self, call, refused, birds, write_csv):
        call(TRAIN)
        write_csv("other.csv", **{name.replace("mass", "span"): cells for name, cells in birds.items()})
        write_csv("fewer.csv", **{name: cells[::2] for name, cells in birds.items()})
        assert "lacks the model's columns mass" in refused(f"train other.csv --weights m.safetensors {self.STILL}")
        call("convert m.safetensors bare.npz")
        for data, problem in (("other.csv", "other columns"), ("fewer.csv", "another scaling")):
            call(f"train {data} --weights bare.npz {self.STILL}")
            assert problem in refused("convert n.safetensors o.safetensors --weights m.safetensors")
            assert problem in refused(f"train {data} --net n.safetensors --weights m.safetensors {self.STILL}")
