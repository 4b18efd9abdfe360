"""Models from elsewhere, conversions, reports and profiles."""

import copy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx_peer import run_onnx

import glassnet as gn
from glassnet.cli.models import with_loss

TRAIN = "train birds.csv --epochs 10 --rate 0.03 -o m.safetensors"


def probabilities(result):
    return np.array([[float(row[name]) for name in row if name.startswith("p_")] for row in result.rows])


def raw(birds):
    columns = [birds["mass"], birds["beak"], birds["island"] == "North", birds["island"] == "South"]
    return np.column_stack(columns).astype(np.float32)


def test_kanns_digit_model_scores_what_kann_found(call, shared):
    case = shared / "kann/cases/trained-mnist-mlp"
    scores = call("evaluate --json", case.with_suffix(".kan"), shared / "data/mnist").json
    assert scores["accuracy"] == pytest.approx(np.load(case.with_suffix(".npz"))["accuracy"], abs=1e-4)
    assert np.trace(scores["confusion"]) == round(10_000 * scores["accuracy"])


def test_kanns_text_model_writes_the_words_of_its_text(call, shared):
    case = shared / "kann/cases/trained-textgen"
    written = call("generate --temperature 0.3 --length 200 --prefix", "the old", case.with_suffix(".kan")).out
    assert set(written.split()[:-1]) <= set(case.with_suffix(".txt").read_text().split()) and len(written) == 208
    assert call("evaluate --json", case.with_suffix(".kan"), case.with_suffix(".txt")).json["perplexity"] < 2


def test_a_kann_model_converts_and_trains_on(call, shared):
    kan = shared / "kann/cases/trained-mnist-mlp.kan"
    call("convert", kan, "m.safetensors")
    assert call("predict m.safetensors mnist-sample").out == call("predict", kan, "mnist-sample").out
    before = call("evaluate --split train --json", kan, "mnist-sample").json["loss"]
    call("train mnist-sample --epochs 1 --rate 0.001 -o more.safetensors --net", kan)
    assert call("evaluate more.safetensors mnist-sample --split train --json").json["loss"] < before


def test_an_onnx_export_takes_raw_rows_and_comes_back_trainable(call, birds):
    call(TRAIN)
    call("convert m.safetensors m.onnx")
    (found,) = run_onnx("m.onnx", [raw(birds)])
    np.testing.assert_allclose(found, probabilities(call("predict m.safetensors birds.csv -p")), atol=1e-5)

    original = call("evaluate m.safetensors birds.csv --json").json
    imported = call("evaluate m.onnx birds.csv --json").json
    assert imported["loss"] == pytest.approx(original["loss"], rel=1e-3) and imported["classes"] == original["classes"]
    more = call("train birds.csv --net m.onnx --test birds.csv --epochs 3 --json -o more.safetensors").json
    assert more["loss"] < original["loss"]


def test_an_object_file_links_with_a_c_program(call, birds):
    call(TRAIN)
    call("convert m.safetensors birds.o")
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "birds.h"\n'
        "static _Alignas(64) char workspace[BIRDS_WORKSPACE_BYTES + 1];\n"
        f"int main(void) {{ float in[] = {{{', '.join(map(str, raw(birds)[50]))}}}, out[3];\n"
        'birds_predict(in, out, workspace); printf("%g %g %g", out[0], out[1], out[2]); }\n'
    )
    subprocess.run(["gcc", "main.c", "birds.o", "-o", "main"], check=True)
    found = subprocess.run(["./main"], capture_output=True, check=True).stdout.split()
    expected = probabilities(call("predict m.safetensors birds.csv -p"))[50]
    np.testing.assert_allclose(np.array(found, float), expected, atol=1e-5)


def test_convert_aims_at_another_machine_and_at_the_web(call, birds):
    call(TRAIN)
    call("convert m.safetensors arm.o --triple aarch64-linux-gnu --cpu cortex-a72")
    assert int.from_bytes(Path("arm.o").read_bytes()[18:20], "little") == 183  # ELF's number for AArch64
    call("convert m.safetensors m.wasm")
    assert Path("m.wasm").read_bytes().startswith(b"\0asm")


def test_text_dumps_of_weights_both_ways(call, demo, shared):
    call("convert", demo[0] / "digits.safetensors", "m.safetensors", "--weights", shared / "data/notebook-weights")
    assert call("evaluate m.safetensors --json", shared / "data/mnist").json["accuracy"] == pytest.approx(0.9912)
    call("convert m.safetensors dumps/")
    written, given = (np.loadtxt(f / "dump_fc2.bias.txt") for f in (Path("dumps"), shared / "data/notebook-weights"))
    np.testing.assert_allclose(written, given, rtol=1e-6)


@pytest.fixture
def unnamed(glassnet):
    """A model from the library, whose likeliest class is its largest input."""
    x = gn.Input(3)
    gn.Model(x, x @ gn.Param(9 * np.eye(3)), loss="cross_entropy").save("m.safetensors")


def test_a_model_without_names_takes_integer_labels_as_they_are(call, refused, unnamed):
    Path("two.csv").write_text("a,b,c,label\n0,0,1,2\n0,1,0,1\n")
    assert call("evaluate m.safetensors two.csv --json").json["confusion"] == [[0, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert call("predict m.safetensors two.csv").column() == ["2", "1"]
    Path("more.csv").write_text("a,b,c,label\n0,0,1,3\n")
    assert "classes are 0 to 2, got label 3" in refused("evaluate m.safetensors more.csv")
    Path("named.csv").write_text("a,b,c,label\n0,0,1,tern\n0,1,0,gull\n")
    assert "3 classes and no names" in refused("evaluate m.safetensors named.csv")


def test_a_model_without_a_loss_shows_its_outputs_and_gets_the_usual_loss(call):
    x = gn.Input(2)
    gn.Model(x, gn.softmax(x * gn.Param([1.0, 1.0]))).save("m.safetensors")
    Path("rows.csv").write_text("a,b,label\n0,0,1\n5,5,0\n")
    assert call("predict m.safetensors rows.csv").rows[0] == {"prediction": "0", "output_0": "0.5", "output_1": "0.5"}
    assert call("evaluate m.safetensors rows.csv --json").json["loss"] == pytest.approx(np.log(2))


def test_reports_with_and_without_data(call, birds, write_csv):
    call(f"{TRAIN} --report replay.html")
    write_csv("new.csv", **{name: birds[name] for name in ("mass", "beak", "island")})
    call("inspect m.safetensors birds.csv -o scored.html")
    call("inspect m.safetensors new.csv -o unlabelled.html")
    call("inspect m.safetensors -o bare.html")
    sizes = [Path(f"{name}.html").stat().st_size for name in ("replay", "scored", "unlabelled", "bare")]
    assert sizes == sorted(set(sizes), reverse=True)


def test_profile_names_the_layers_and_leaves_the_file(glassnet, call, birds):
    call(TRAIN)
    before = Path("m.safetensors").read_bytes()
    assert "fc1" in glassnet("profile m.safetensors birds.csv --batch-size 8").out
    assert Path("m.safetensors").read_bytes() == before


def test_a_model_that_gets_another_loss_keeps_its_seed_and_its_counts(glassnet):
    x = gn.Input(2)
    model = gn.Model(x, gn.Dense(2)(x), seed=5)
    model.steps, model.epochs = 70, 7
    model.save("m.safetensors")
    for other in (with_loss(model, "classes"), gn.load("m.safetensors", loss="mse")):
        assert (other.engine.seed, other.steps, other.epochs) == (5, 70, 7)


@pytest.mark.parametrize("suffix", [".safetensors", ".onnx"])
@pytest.mark.parametrize(
    ("metadata", "line"), [({"classes": [4, 5, 6]}, "classes: 4, 5, 6"), ({"alphabet": list("abc")}, "3 different")]
)
def test_classes_may_be_numbers_and_an_alphabet_a_list(call, metadata, line, suffix):
    x = gn.Input(3)
    model = gn.Model(x, gn.Dense(3)(x), loss="cross_entropy")
    model.metadata = metadata
    model.save(f"m{suffix}")
    assert gn.load(f"m{suffix}").metadata == copy.deepcopy(model).metadata == metadata
    assert line in call(f"summary m{suffix}").out
