"""A saved model opens as it was, now and in later releases, and a doctored one is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from formats.zoo import ZOO, assert_close, inputs_for, predictions

import glassnet as gn
from glassnet.graph.node import Op
from glassnet.graph.operator import Operator

# Written by make_saved_files.py. Add to these, and never replace them: users have such files.
SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("name", ZOO)
def test_a_model_comes_back_whole(name, tmp_path):
    model = ZOO[name]().use("numpy", seed=7)
    model.save(tmp_path / "m.safetensors")
    again, xs = gn.load(tmp_path / "m.safetensors", "numpy"), inputs_for(model)
    np.testing.assert_equal(predictions(again, xs), predictions(model, xs))
    np.testing.assert_equal(dict(again.params), dict(model.params))
    assert (again.metadata, again.frozen, str(again.summary())) == (model.metadata, model.frozen, str(model.summary()))
    again.save(tmp_path / "again.safetensors")
    assert (tmp_path / "again.safetensors").read_bytes() == (tmp_path / "m.safetensors").read_bytes()


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.safetensors")), ids=lambda path: path.stem)
def test_files_of_earlier_releases_open(path):
    model, expected = gn.load(path), np.load(path.with_suffix(".npz"))
    xs, ys = ([expected[key] for key in expected if key.startswith(letter)] for letter in "xy")
    assert_close(predictions(model, xs), ys)


def test_the_saved_files_use_every_operator():
    graphs = "".join(json.dumps(description_of(path)) for path in SAVED.glob("*.safetensors"))
    assert [
        name for name, op in Op.public.items() if isinstance(op, Operator) and f'"op": "{name}"' not in graphs
    ] == []


def test_running_statistics_stay_frozen_in_a_model_built_on_a_loaded_one():
    loaded = gn.load(SAVED / "images.safetensors")
    assert gn.Model(loaded.inputs, loaded.outputs).frozen == {"norm.running_mean", "norm.running_var"}


def test_a_loss_may_be_chosen_on_loading():
    model = gn.load(SAVED / "images.safetensors", loss="mse")
    (x,) = inputs_for(model)
    assert model.evaluate(x, model.predict(x) + 2)["loss"] == pytest.approx(4)
    assert model.metadata["classes"][0] == "cat"


def description_of(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["glassnet"])


def first(description, op):
    return next(node for node in description["nodes"] if node["op"] == op)


def nest_scans(description):
    nodes = []
    for _ in range(5):
        nodes = [{"op": "scan", "attrs": {"body": {"body": [nodes, 0, []]}}}]
    description["nodes"] += nodes


@pytest.mark.parametrize(
    ("doctor", "message"),
    [
        (lambda d: d.update(version=2), "format version 2.*upgrade"),
        (lambda d: first(d, "scan").update(op="__import__"), "operator '__import__'"),
        (lambda d: first(d, "input").update(shape=[{"size": [1, 1, []]}, 2**20, 2**20]), "limit is 268,435,456"),
        (lambda d: d["nodes"].extend([d["nodes"][0]] * 100_000), "more than 100,000 nodes"),
        (lambda d: d["nodes"].append(first(d, "param")), "used twice"),
        (lambda d: first(d, "scan")["attrs"].update(carries=2), "does not fit its step"),
        (lambda d: first(d, "scan")["attrs"]["body"]["body"].__setitem__(2, [2, 2]), "does not fit its step"),
        (lambda d: first(d, "scan")["attrs"]["body"]["body"][0].append(d["nodes"][0]), "wrong inputs"),
        (nest_scans, "more than 4 deep"),
        (lambda d: d.update(metadata=[1]), "to be a dict"),
    ],
)
def test_a_doctored_graph_is_refused(doctor, message, tmp_path):
    source = SAVED / "own_cell.safetensors"
    doctor(description := description_of(source))
    path = tmp_path / "m.safetensors"
    safetensors.numpy.save_file(safetensors.numpy.load_file(source), path, {"glassnet": json.dumps(description)})
    with pytest.raises(gn.FormatError, match=rf"m\.safetensors: .*{message}"):
        gn.load(path)


def test_a_model_that_could_not_be_opened_leaves_the_old_file(tmp_path):
    x, path = gn.Input(2), tmp_path / "m.safetensors"
    path.write_text("the old model")
    with pytest.raises(gn.FormatError, match=r"was not written.*at most 16"):
        gn.Model(x, x.reshape(-1, 2, *[1] * 15)).save(path)
    assert path.read_text() == "the old model"


def test_mistakes_get_their_fix(tmp_path):
    model = ZOO["own_cell"]()
    safetensors.numpy.save_file(dict(model.params), tmp_path / "w.safetensors")
    with pytest.raises(gn.FormatError, match=r"no graph.*load_weights"):
        gn.load(tmp_path / "w.safetensors")
    with pytest.raises(gn.FormatError, match=r"ends in one of \.safetensors"):
        model.save(tmp_path / "m.h5")
    with pytest.raises(gn.GlassnetError, match="no option 'triple'"):
        model.save(tmp_path / "m.safetensors", triple="aarch64")
    model.metadata["when"] = object()
    with pytest.raises(gn.GlassnetError, match="only what JSON can"):
        model.save(tmp_path / "m.safetensors")
