"""Help, and the one line that a user's mistake gets."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import glassnet as gn
from glassnet.cli.commands import app


def test_every_command_shows_examples(glassnet, call):
    assert "glassnet demo" in glassnet("--help").out
    assert call("--version").out == f"glassnet {version('glassnet')}\n"
    for command in app.registered_commands:
        name = command.callback.__name__
        assert f"  glassnet {name} " in call(f"{name} --help").out.split("Examples:")[1]


def test_help_imports_nothing_heavy():
    script = "import sys; from glassnet.cli import main; main(); sys.exit(' '.join(sys.modules))"
    loaded = subprocess.run([sys.executable, "-c", script, "train", "--help"], capture_output=True, text=True).stderr
    assert "typer" in loaded.split() and not {"numpy", "llvmlite", "pyarrow", "rich", "pydantic"} & set(loaded.split())


def test_the_installed_command_ends_a_mistake_with_one_line(glassnet):
    result = glassnet("summary absent.safetensors", status=1)
    assert result.err == "glassnet: absent.safetensors: No such file or directory\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "train"),
        ("train birds.csv", "--output"),
        ("train birds.csv -o m.safetensors --epochs 0", "--epochs"),
        ("train birds.csv -o m.safetensors --optimizer lion", "rmsprop"),
    ],
)
def test_a_wrong_word(refused, line, message):
    assert message in refused(line, status=2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--net resnet", "expected a preset (digits, mlp"),
        ("--net dense:8,pol", "did you mean pool[:SIZE]?"),
        ("--net conv:4:3", "use dense layers"),
        ("--net 65536,65536", "the limit is"),
        ("--net absent.py:net", "there is no file absent.py"),
        ("--net absent.safetensors", "absent.safetensors: No such file"),
        ("--target specie", "did you mean 'species'?"),
        ("--test absent.csv", "absent.csv: expected a file"),
        ("--freeze fc9", "no layer or weight is named 'fc9'"),
        ("--report r.pdf", ".html"),
        ("--validation 1", "between 0 and 1"),
        ("--resume", "checkpoint"),
        ("--checkpoint m.safetensors", "another file"),
        ("--checkpoint absent/run.safetensors", "cannot write absent/run.safetensors"),
        ("-o absent/m.safetensors", "cannot write absent/m.safetensors"),
        ("-o birds.csv", "ends in .safetensors"),
    ],
)
def test_train_refuses_before_it_starts(call, birds, flags, message):
    result = call(f"train birds.csv -o m.safetensors {flags}", status=1)
    assert message in result.err.splitlines()[-1] and "epoch 1" not in result.err
    assert [path.name for path in Path().iterdir()] == ["birds.csv"]


def test_a_run_that_diverges_leaves_the_old_model(refused, birds):
    Path("m.safetensors").write_text("the old model")
    line = "train birds.csv --target mass --optimizer sgd --rate 1000 -o m.safetensors"
    assert "lower the learning rate" in refused(line)
    assert Path("m.safetensors").read_text() == "the old model"


def test_data_that_does_not_fit_the_model(call, refused, birds, write_csv):
    call("train birds.csv --epochs 1 -o m.safetensors")
    write_csv("thin.csv", mass=birds["mass"], island=birds["island"])
    write_csv("rare.csv", **birds | {"species": ["dodo"] * 120})
    assert "lacks the model's columns beak" in refused("predict m.safetensors birds.csv thin.csv")
    assert "got 'dodo'" in refused("evaluate m.safetensors rare.csv")
    assert "has only the class 'dodo'" in refused("train rare.csv -o m.safetensors")
    assert "expected a model of text" in refused("generate m.safetensors")
    assert "cannot open birds.csv" in refused("predict birds.csv m.safetensors")
    assert "has no option 'cpu'" in refused("convert m.safetensors n.safetensors --cpu skylake")


@pytest.mark.parametrize("metadata", [{"classes": ["a"]}, {"alphabet": 3}, {"data": {"shape": "4"}}])
def test_damaged_metadata_names_the_file(refused, metadata):
    x = gn.Input(4)
    model = gn.Model(x, gn.Dense(3)(x), loss="cross_entropy")
    model.metadata = metadata
    model.save("odd.safetensors")
    assert "odd.safetensors: " in refused("summary odd.safetensors")


def test_a_reader_that_stops_early_is_no_error_to_print(glassnet, demo):
    with glassnet.start("predict -p --split train", demo[0] / "digits.safetensors", "mnist-sample") as process:
        assert process.stdout.readline().startswith("prediction,p_0")
        process.stdout.close()
        assert process.stderr.read() == ""
