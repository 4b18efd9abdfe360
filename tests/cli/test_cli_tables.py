"""Tables through the command: classes, labels and numbers, by the names in the user's files."""

import gzip
from pathlib import Path

import numpy as np
import pytest

import glassnet as gn

QUICK = "--epochs 10 --rate 0.03 -o m.safetensors"


def test_classes_are_learnt_scored_and_predicted_by_name(glassnet, birds, write_csv):
    trained = glassnet(f"train birds.csv --test birds.csv --json {QUICK}")
    assert trained.json["accuracy"] == 1
    assert "classes of species: auk, gull, tern" in trained.err and "epoch 10/10" in trained.err

    scores = glassnet("evaluate m.safetensors birds.csv --json").json
    assert scores["loss"] == pytest.approx(trained.json["loss"])
    assert scores["confusion"] == (40 * np.eye(3)).tolist() and scores["classes"] == ["auk", "gull", "tern"]

    write_csv("new.csv", **{name: birds[name][::-7] for name in ("id", "island", "beak", "mass")})
    predicted = glassnet("predict m.safetensors - -p", stdin=Path("new.csv").read_text())
    assert predicted.column() == birds["species"][::-7].tolist()
    assert predicted.column("name") == birds["id"][::-7]

    raw = np.column_stack([birds["mass"], birds["beak"], birds["island"] == "North", birds["island"] == "South"])
    expected = gn.load("m.safetensors").predict(raw[::-7])[:, 1]
    np.testing.assert_allclose(np.array(predicted.column("p_gull"), float), expected, rtol=1e-4)


def test_the_confusion_matrix_has_a_row_for_each_true_class(call, birds, write_csv):
    call(f"train birds.csv {QUICK}")
    write_csv("wrong.csv", **birds | {"species": ["tern"] * 3 + list(birds["species"][3:])})
    lines = [line.split() for line in call("evaluate m.safetensors wrong.csv").out.splitlines()]
    assert ["accuracy", "97.50%"] in lines
    assert lines[-3:] == [["auk", "37", "0", "0"], ["gull", "0", "40", "0"], ["tern", "3", "0", "40"]]


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_regression_gives_each_target_in_its_own_units(call, write_csv, optimizer):
    area, age = np.random.default_rng(0).uniform([30, 0], [200, 80], (200, 2)).T
    price, risk = 1e6 + 9e3 * area, 1e-5 * age
    write_csv("flats.csv", area=area, floor=np.ones(200), age=age, price=price, risk=risk)
    line = f"train flats.csv --target price,risk --net linear --optimizer {optimizer} --test flats.csv --json"
    scores = call(f"{line} --epochs 30 --rate 0.05 -o m.safetensors").json
    predicted = call("predict m.safetensors flats.csv")
    found = np.array([predicted.column("prediction_price"), predicted.column("prediction_risk")], float)
    np.testing.assert_allclose(found[0], price, rtol=1e-3)
    np.testing.assert_allclose(found[1], risk, atol=1e-6)
    assert scores["r2"] > 0.999 and scores["rmse"] == pytest.approx(
        np.sqrt(np.mean((found - [price, risk]) ** 2)), abs=1
    )


def test_regression_is_scored_in_its_own_units_without_test_data(call, write_csv):
    area, noise = np.random.default_rng(0).normal([100, 0], [30, 5e4], (200, 2)).T
    price = 9e3 * area + noise
    write_csv("flats.csv", area=area, price=price)
    scores = dict(map(str.split, call(f"train flats.csv --target price {QUICK}").out.splitlines()))
    errors = np.array(call("predict m.safetensors flats.csv").column(), float) - price
    assert int(scores["mae"]) == pytest.approx(np.abs(errors).mean(), abs=1)


def test_the_summary_lays_out_the_row_that_an_export_takes(call, birds):
    assert "categories: 2 of island" in call(f"train birds.csv {QUICK}").err
    assert "a row's values: mass, beak, island=North, island=South" in call("summary m.safetensors").out


def test_several_labels(call, write_csv):
    heat, rain = np.random.default_rng(0).choice([-1.5, 1.5], (2, 100))
    write_csv("days.csv", heat=heat, rain=rain, hot=1 * (heat > 0), wet=1 * (rain > 0))
    call(f"train days.csv --target hot --target wet {QUICK}")
    expected = ["|".join(["hot"] * int(h > 0) + ["wet"] * int(r > 0)) for h, r in zip(heat, rain)]
    assert call("predict m.safetensors days.csv -p").column() == expected


def test_targets_in_a_second_knd_file(call, shared):
    x, y = (shared / f"kann/cases/sample-{name}.knd" for name in "xy")
    assert call(f"train --json {QUICK}", x, y, "--test", x, "--test-targets", y).json["accuracy"] > 0.9
    first = call("predict m.safetensors", x).rows[:2]
    assert first == [{"name": "s1", "prediction": "beta"}, {"name": "s2", "prediction": "alpha"}]


def test_labels_from_1_to_26_are_mapped_by_the_command_and_named_by_the_library(call, write_csv):
    labels = np.tile(np.arange(1, 27), 4)
    write_csv("letters.csv", label=labels, **{f"f{k}": 0.5 + (labels == k) for k in range(1, 27)})
    call(f"train letters.csv {QUICK}")
    assert gn.load("m.safetensors").outputs[0].shape[-1] == 26
    assert call("predict m.safetensors letters.csv").column() == list(map(str, labels))
    with pytest.raises(gn.DataError, match=r"label.* 26"):
        gn.load("m.safetensors").fit(*gn.read("letters.csv"), verbose=False)


def test_a_gzipped_file_trains_as_the_plain_one_and_an_empty_one_is_refused(call, refused, birds):
    Path("birds.csv.gz").write_bytes(gzip.compress(Path("birds.csv").read_bytes()))
    assert call(f"train birds.csv.gz --json {QUICK}").json == call(f"train birds.csv --json {QUICK}").json
    Path("empty.csv").touch()
    assert "empty.csv: expected data, but the file is empty" in refused(f"train empty.csv {QUICK}")


def test_rows_sorted_by_class_leave_every_class_on_both_sides(call, write_csv):
    """The last class is all of the last fifth, and the first cannot be learnt."""
    labels = np.repeat(list("abcde"), 20)
    write_csv("sorted.csv", label=labels, **{name: 0.5 + np.isin(labels, list(name)) for name in ("ab", "c", "d", "e")})
    assert call(f"train sorted.csv --validation 0.2 --json {QUICK}").json["val_accuracy"] == pytest.approx(0.8)


def test_a_missing_cell_is_named_unless_imputed(call, refused, birds, write_csv):
    write_csv("gap.csv", **birds | {"mass": ["", *birds["mass"][1:]]})
    assert "gap.csv, line 2, column 'mass': the cell is missing" in refused(f"train gap.csv {QUICK}")
    call(f"train gap.csv --impute {QUICK}")
    assert "line 2" in refused("predict m.safetensors gap.csv")
    assert call("predict m.safetensors gap.csv --impute").column()[1:] == birds["species"][1:].tolist()


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(call, write_csv):
    classes = ["=1+1", "@SUM(A1)", "-1", "a,\x1b[2Jb"]
    columns = {f"f{k}": 0.5 + (np.arange(40) % 4 == k) for k in range(4)}
    write_csv("odd.csv", id=[f"+x{row}" for row in range(40)], label=classes * 10, **columns)
    trained = call(f"train odd.csv {QUICK}")
    predicted = call("predict m.safetensors odd.csv -p")
    assert predicted.column()[:4] == ["'=1+1", "'@SUM(A1)", "-1", "a,\\x1b[2Jb"]
    assert predicted.column("name")[0] == "'+x0"
    assert "\x1b" not in trained.err + predicted.out + call("evaluate m.safetensors odd.csv").out


@pytest.mark.parametrize("net", ["autoencoder", "vae"])
def test_an_autoencoder_gives_back_raw_rows(call, write_csv, net):
    cause = np.random.default_rng(0).normal(size=200)
    columns = {f"c{k}": 1000 * k + cause * (k + 1) for k in range(12)}
    write_csv("cloud.csv", **columns, label=cause > 0)
    assert "left out: label" in call(f"train cloud.csv --net {net} --epochs 20 --rate 0.02 -o m.safetensors").err
    rebuilt = np.array(call("predict m.safetensors cloud.csv").column("prediction_c7"), float)
    assert np.std(rebuilt - columns["c7"]) < 0.4 * np.std(columns["c7"]) and abs(rebuilt.mean() - 7000) < 2
    assert call("evaluate m.safetensors cloud.csv --json").json["loss"] < 0.5


@pytest.mark.parametrize("shape", [(3,), (4, 2)])
def test_an_array_is_imputed_from_the_training_file(call, refused, shape):
    x = np.random.default_rng(0).normal(100, 5, (50, *shape))
    np.savez("a.npz", x=x, y=x.reshape(50, -1).sum(1))
    call(f"train a.npz {QUICK}")
    row = x[:1].copy()
    for name, value in (("mean", x.mean(0).flat[0]), ("gap", np.nan)):
        row.flat[0] = value
        np.save(name, row)
    found, expected = (call(f"predict m.safetensors {name}.npy --impute").column() for name in ("gap", "mean"))
    assert float(found[0]) == pytest.approx(float(expected[0]))

    model = gn.load("m.safetensors")
    del model.metadata["data"]["means"]  # as version 0.1.0 saved it
    model.save("m.safetensors")
    assert call("predict m.safetensors mean.npy --impute").column() == expected
    assert "the model keeps no means" in refused("predict m.safetensors gap.npy --impute")


def test_an_array_that_stands_in_for_a_table_is_imputed_as_the_table_is(call, birds):
    call(f"train birds.csv {QUICK}")
    Path("gap.csv").write_text("mass,beak,island\n,0.01,\n")
    np.save("gap.npy", [[np.nan, 0.01, np.nan, np.nan]])
    assert len({call(f"predict m.safetensors gap.{suffix} --impute -p").out for suffix in ("csv", "npy")}) == 1
