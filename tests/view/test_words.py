"""A report spells out the chosen sample, where the model knows its alphabet or its columns."""

import numpy as np
from playwright.sync_api import expect

import glassnet as gn
from glassnet.data import load


def test_a_sequence_is_spelt_to_its_own_end(visit):
    x = gn.Input((None,), "int32")
    model = gn.Model(x, gn.mean(gn.Embedding(3, 2)(x), 1))
    model.metadata["alphabet"] = "<b\n"
    page = visit(model.inspect([np.array([1, 0]), np.array([0, 1, 2, 1])]))
    expect(page.locator(".words")).to_have_text("b<")
    page.locator(".chooser input").press("ArrowRight")
    expect(page.locator(".words")).to_have_text("<b↵b")


def test_a_row_is_named_by_its_columns(visit, tmp_path):
    (tmp_path / "flats.csv").write_text("area,town,floor,label\n41.3,Oslo,2,a\n60,Bergen,1,b\n")
    samples = load(tmp_path / "flats.csv")
    x = gn.Input(4)
    model = gn.Model(x, gn.Dense(2)(x))
    model.metadata |= samples.schema.to_metadata()
    expect(visit(model.inspect(samples.inputs)).locator(".words")).to_have_text("area: 41.3, town: Oslo, floor: 2")

    model.metadata["data"] = {"kind": "a note of the user's own"}
    expect(visit(model.inspect(samples.inputs)).locator(".words")).to_have_count(0)
