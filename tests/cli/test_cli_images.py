"""Digits and other images through the command."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import glassnet as gn

IMAGES, LABELS = gn.read("mnist-sample", split="test")


def test_the_demo_writes_a_model_and_its_report(demo):
    folder, result = demo
    assert result.json["accuracy"] >= 0.96
    assert sorted(gn.load(folder / "digits.safetensors").params) == [
        f"{layer}.{role}" for layer in ("conv1", "conv2", "fc1", "fc2") for role in ("bias", "weight")
    ]
    assert (folder / "digits.html").read_text(encoding="utf-8").lower().startswith("<!doctype html>")


def test_the_demos_model_reads_97_percent_of_the_full_test_set(call, demo, shared):
    scores = call("evaluate --json", demo[0] / "digits.safetensors", shared / "data/mnist").json
    assert scores["samples"] == 10_000 and scores["accuracy"] >= 0.97


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("labelled", [True, False])
def test_a_digit_csv_of_784_or_785_columns(call, refused, demo, header, labelled):
    model = demo[0] / "digits.safetensors"
    table = np.column_stack([LABELS, np.round(IMAGES.reshape(-1, 784) * 255)])[:40, 1 - labelled :]
    names = ["label", *(f"pixel{k}" for k in range(784))][1 - labelled :]
    np.savetxt("digits.csv", table, "%d", ",", header=",".join(names) * header, comments="")
    expected = gn.load(model).predict(IMAGES[:40]).argmax(1)
    assert call("predict", model, "digits.csv").column() == list(map(str, expected))
    if labelled:
        accuracy = call("evaluate --json", model, "digits.csv").json["accuracy"]
        assert accuracy == pytest.approx(np.mean(expected == LABELS[:40]))
    else:
        assert "digits.csv: lacks the targets" in refused("evaluate", model, "digits.csv")


def test_a_dark_digit_off_centre_on_grey_paper_is_read_and_shown(glassnet, demo):
    for name, digit in zip(["seven.jpg", "two.png"], IMAGES[:, 0]):
        page = np.zeros((300, 200), np.float32)
        page[150:290, 10:150] = Image.fromarray(digit).resize((140, 140), Image.Resampling.BILINEAR)
        Image.fromarray((160 - 120 * page).astype(np.uint8)).save(name)
    result = glassnet("predict", demo[0] / "digits.safetensors", "seven.jpg", "two.png")
    assert result.rows == [{"name": "seven.jpg", "prediction": "7"}, {"name": "two.png", "prediction": "2"}]
    title, *drawing = result.err.splitlines()[:15]
    assert title.startswith("seven.jpg") and set(drawing[0]) == {"."} and "@" in "".join(drawing[5:9])


def test_large_images_get_a_network_that_pools_them_further(call):
    np.savez("large.npz", x=np.random.default_rng(0).integers(0, 256, (4, 64, 80, 3), np.uint8), y=[0, 1, 0, 1])
    call("train large.npz --epochs 1 -o m.safetensors")
    assert gn.load("m.safetensors").params["fc1.weight"].shape == (120, 32 * 4 * 5)


def test_a_folder_of_coloured_images(call):
    generator = np.random.default_rng(0)
    for channel, colour in enumerate(["red", "green"]):
        Path("fruit", colour).mkdir(parents=True)
        for number in range(12):
            pixels = generator.integers(0, 120, (8, 10, 3)) + 120 * (np.arange(3) == channel)
            Image.fromarray(pixels.astype(np.uint8)).save(f"fruit/{colour}/{number}.png")
    call("train fruit --net conv:4,pool --epochs 15 --rate 0.03 -o m.safetensors")
    Image.new("RGB", (90, 60), (60, 180, 60)).save("pear.jpg")
    assert call("predict m.safetensors pear.jpg").column() == ["green"]


def test_arrays_of_sequences_with_a_target_at_each_step(call):
    x = np.random.default_rng(0).normal(50, 5, (64, 6, 2)).astype(np.float32)
    np.savez("signal.npz", x=x, y=x[..., 0] - x[..., 1])
    call("train signal.npz --net linear --epochs 60 --rate 0.05 -o m.safetensors")
    found = [cell.split() for cell in call("predict m.safetensors signal.npz").column()]
    np.testing.assert_allclose(np.array(found, float), x[..., 0] - x[..., 1], atol=0.1)
