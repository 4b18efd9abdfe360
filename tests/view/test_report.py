"""The report in a browser, against values worked out with NumPy alone."""

import numpy as np
import pytest
from playwright.sync_api import expect
from view.pointing import outlined, panel, pixels, point_at, read, section

import glassnet as gn
from glassnet.graph.sizes import concrete


@pytest.fixture(scope="module")
def digits(shared):
    """The digit network with known weights, and what PyTorch computed with them."""
    x = gn.Input((1, 28, 28))
    h = gn.max_pool2d(gn.relu(gn.Conv2d(16, 3, padding="same", name="conv1")(x)), 2)
    h = gn.max_pool2d(gn.relu(gn.Conv2d(32, 3, padding="same", name="conv2")(h)), 2)
    h = gn.relu(gn.Dense(120, name="fc1")(gn.flatten(h)))
    model = gn.Model(x, gn.Dense(10, name="fc2")(h), loss="cross_entropy")
    model.load_weights(shared / "data/notebook-weights")
    images, labels = (array[:30] for array in gn.read("mnist-sample"))
    return model, images, model.inspect(images, labels), np.load(shared / "data/notebook-weights/expected.npz")


def linear(loss="cross_entropy", outputs=3):
    x = gn.Input(4)
    return gn.Model(x, gn.Dense(outputs, name="out")(x), loss=loss)


def logits_of(params, x):
    return x @ params["out.weight"].T + params["out.bias"]


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


def test_stages_hold_the_models_values_for_each_sample(digits, visit, tmp_path):
    model, images, report, expected = digits
    page = visit(report)
    assert (tmp_path / "page.html").stat().st_size < 10e6
    layers = section(page, "Layers")
    for sample in (0, 17):
        page.get_by_role("slider", name="Sample").fill(str(sample))
        index, value = read(panel(layers, "conv1"), 29 + 10, 58 + 14)
        by_hand = (images[sample, 0, 9:12, 13:16] * model.params["conv1.weight"][6, 0]).sum()
        assert index == (6, 10, 14) and value == pytest.approx(by_hand + model.params["conv1.bias"][6], abs=1e-5)
        shown = [read(panel(layers, "softmax"), 0, digit)[1] for digit in range(10)]
        np.testing.assert_allclose(shown, expected["probabilities"][sample], rtol=1e-3)
        assert float(point_at(panel(layers, "loss"), 0, 0)) == pytest.approx(expected["loss"][sample], abs=1e-5)
        assert outlined(section(page, "Samples").locator(".field").last) == (0, sample, 10, 1)

    page.locator(".diagram button", has_text="188,280").click()
    expect(panel(layers, "fc1").locator("canvas")).to_be_focused()
    expect(panel(layers, "fc1")).to_be_in_viewport()


def test_pointing_shows_the_receptive_field_and_the_sum(digits, visit):
    layers = section(visit(digits[2]), "Layers")
    _, value = read(panel(layers, "conv2"), 5, 8)
    assert outlined(panel(layers, "input").first.locator(".field")) == (7, 13, 8, 8)
    assert outlined(panel(layers, "max_pool 1").locator(".field")) == (4, 7, 45 + 3, 45 + 3)  # in all 16 tiles
    rows = [row.split("\t") for row in layers.locator(".sum tr").all_inner_texts()]
    assert [row[0] for row in rows[-3:]] == ["135 smaller terms", "bias", "sum"]
    assert float(rows[-1][-1]) == pytest.approx(value, rel=1e-3)

    read(panel(layers, "max_pool 1"), 3, 6)
    assert outlined(panel(layers, "relu 1").locator(".field")) == (6, 12, 2, 2)
    assert outlined(panel(layers, "input").first.locator(".field")) == (5, 11, 4, 4)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: gn.Conv1d(3, 3, stride=2, padding="same")(x),
        lambda x: gn.Conv1d(3, 2, dilation=3, padding="causal")(x),
        lambda x: gn.avg_pool1d(gn.Dense(3)(x), 3, 2, padding=1),
        lambda x: gn.GRU(3)(x[:, 1:]),
        lambda x: gn.LSTM(3, reverse=True)(x),
        lambda x: gn.softmax(gn.flip(x, 1)[:, :, 1:]) * gn.mean(x[:, :, :1], axis=1, keepdims=True),
        lambda x: gn.concatenate(
            [gn.pad(x[:, :, :1], ((0, 0), (0, 0), (1, 0)), 5.0), x[:, :, 2:] @ np.ones((2, 2))], -1
        ),
    ],
)
def test_the_outline_covers_just_the_inputs_that_change_the_value(build, visit, random):
    x = gn.Input((None, 4))
    model = gn.Model(x, build(x), backend="numpy")
    sequences = [random.normal(size=(length, 4)).astype(np.float32) for length in (9, 6)]
    page = visit(model.inspect(sequences))
    page.get_by_role("slider", name="Sample").fill("1")
    panels = section(page, "Layers").locator(".panels .panel")
    short = sequences[1]
    index, value = read(panels.nth(panels.count() - 2), 1, 1)
    assert value == pytest.approx(model.predict(short[None])[0][index], abs=1e-5)

    nudged = model.predict(short + np.eye(24, dtype=np.float32).reshape(24, 6, 4))[:, 1, 1]
    rows, columns = np.nonzero((np.abs(nudged - value) > 1e-5).reshape(6, 4))
    box = rows.min(), columns.min(), np.ptp(rows) + 1, np.ptp(columns) + 1
    assert outlined(panels.first.locator(".field")) == box
    assert pixels(panels.first)[:, 0, 3].tolist() == [255] * 6 + [0] * 3
    for total in page.locator(".sum tr:last-child td:last-child").all_inner_texts():
        assert float(total) == pytest.approx(value, rel=1e-3)


def test_all_rows_are_scored_and_the_worst_come_first(visit, random):
    model, x, y = linear(), random.normal(size=(300, 4)), random.integers(0, 3, 300)
    model.metadata["classes"] = ["ant", "bee", "cat"]
    probabilities = softmax(logits_of(model.params, x))
    page = visit(model.inspect(x, y, samples=12))
    counts = [int(cell) for cell in page.locator(".confusion td").all_inner_texts()]
    assert counts == np.bincount(3 * y + probabilities.argmax(1)).tolist()
    worst = np.argsort(probabilities[np.arange(300), y])[:4]
    assert page.locator(".mistakes figcaption").all_inner_texts()[:4] == [f"Sample {row}" for row in worst]
    page.locator(".mistakes button").first.click()
    expect(page.locator(".chooser .position")).to_have_text(str(worst[0]))
    expect(page.locator(".verdict")).to_contain_text(f"truth {model.metadata['classes'][y[worst[0]]]}")


def test_gradients_saliency_and_all_parameters(visit, random):
    model, x, y = linear(), random.normal(size=(5, 4)), np.array([0, 1, 2, 1, 0])
    page = visit(model.inspect(x, y))
    logits, weight = logits_of(model.params, x), model.params["out.weight"]
    gradient = (softmax(logits) - np.eye(3)[y]).T @ x / 5
    assert read(panel(page, "gradient").first, 2, 1)[1] == pytest.approx(gradient[2, 1], rel=1e-4)
    assert read(panel(page, "saliency"), 0, 3)[1] == pytest.approx(weight[logits[0].argmax(), 3])
    name, value = point_at(panel(page, "All parameters, end to end"), 0, 6).split(" = ")
    assert name == "out.weight [1, 2]" and np.float32(value) == weight[1, 2]
    bins = panel(page, "out.weight").locator(".histogram title").all_text_contents()
    assert sum(int(text.split()[0]) for text in bins) == 12


def test_the_timeline_replays_training(visit, random):
    model, x, y = linear(), random.normal(size=(64, 4)), random.integers(0, 3, 64)
    first = dict(model.params)
    model.fit(x, y, epochs=5, batch_size=8, optimizer=gn.SGD(0.5), record=4, verbose=False)
    training = section(visit(model.inspect(x, y)), "Training")
    for key, step, params in (("Home", 0, first), ("End", 40, model.params)):
        training.get_by_role("slider").press(key)
        assert training.locator(".now").first.get_attribute("x1") == str(step)
        weight, gradient = panel(training, "out.weight").all()
        logits = logits_of(params, x[0])
        assert np.float32(read(weight, 1, 2)[1]) == params["out.weight"][1, 2]
        assert read(panel(training, "out"), 0, 1)[1] == pytest.approx(logits[1], abs=1e-5)
        assert read(gradient, 1, 2)[1] == pytest.approx((softmax(logits)[1] - (y[0] == 1)) * x[0, 2], abs=1e-5)


def draw(pad, *strokes):
    """Lines through points given in hundredths of the square."""
    pad.get_by_role("button", name="Clear").click()
    pad.locator(".ink").scroll_into_view_if_needed()
    box, mouse = pad.locator(".ink").bounding_box(), pad.page.mouse
    for stroke in strokes:
        for place, (x, y) in enumerate(stroke):
            mouse.move(box["x"] + x * box["width"] / 100, box["y"] + y * box["height"] / 100)
            if not place:
                mouse.down()
        mouse.up()


def test_a_drawn_digit_is_recognised_by_the_same_model(digits, visit):
    pad = section(visit(digits[2]), "Draw")
    for digit, strokes in {
        7: [[(25, 20), (75, 20), (45, 85)]],
        2: [[(30, 30), (45, 17), (65, 25), (62, 45), (28, 80), (78, 80)]],
        4: [[(10, 5), (6, 22), (28, 22)], [(22, 5), (21, 38)]],  # small, and in a corner
    }.items():
        draw(pad, *strokes)
        expect(pad.locator(".answer")).to_have_text(f"It reads {digit}")
    image = (pixels(panel(pad, "input"))[None, None, :, :, 0] / 255).astype(np.float32)
    shown = [read(panel(pad, "softmax"), 0, digit)[1] for digit in range(10)]
    np.testing.assert_allclose(np.log(shown), np.log(digits[0].predict(image)[0]), atol=0.05)
    by_hand = (image[0, 0, 13:16, 13:16] * digits[0].params["conv1.weight"][0, 0]).sum()
    assert read(panel(pad, "conv1"), 14, 14)[1] == pytest.approx(by_hand + digits[0].params["conv1.bias"][0], abs=0.01)


def test_the_pad_draws_in_the_datas_own_paper_and_ink(visit):
    x = gn.Input((1, 10, 20))
    model, images = gn.Model(x, gn.mean(x, axis=3)), np.full((2, 1, 10, 20), 255.0)
    images[:, :, 0] = 5
    pad = section(visit(model.inspect(images)), "Draw")
    draw(pad, [(0, 21), (99, 21), (99, 29), (0, 29)])
    assert [read(panel(pad, "input"), row, 10)[1] for row in (2, 7)] == pytest.approx([5, 255], abs=10)
    assert read(panel(pad, "mean"), 0, 7)[1] == pytest.approx(255)
    assert section(visit(model.inspect(images, pad=False)), "Draw").count() == 0


def test_a_loss_of_the_users_own_and_a_binary_one(visit, random):
    x, target = gn.Input(4), gn.Input(3)
    out = gn.Dense(3, name="out")(x)
    model, data = gn.Model(x, out, loss=gn.sum(gn.abs(out - target))), random.normal(size=(5, 4))
    page = visit(model.inspect(data, np.ones((5, 3))))
    assert read(panel(page, "Loss"), 0, 3)[1] == pytest.approx(np.abs(logits_of(model.params, data[3]) - 1).sum())

    model = linear("binary_cross_entropy", 1)
    page = visit(model.inspect(data, np.array([0, 1, 1, 0, 1])))
    chance = 1 / (1 + np.exp(-logits_of(model.params, data[0])[0]))
    assert page.locator(".bars .rows > div > :last-child").all_inner_texts() == [f"{1 - chance:.2%}", f"{chance:.2%}"]


@pytest.mark.parametrize("name", ["trained-mnist-mlp", "lstm-norm-h0", "ops-shape"])
def test_loaded_models(name, shared, visit, random):
    model = gn.load(shared / f"kann/cases/{name}.kan", backend="numpy")
    x = random.random(concrete(model.features[0].shape, 3, 5))
    layers = section(visit(model.inspect(x)), "Layers")
    index, value = read(layers.locator(".panels .panel:has(.stats)").last, 0, 1)
    assert value == pytest.approx(model.predict(x)[0][index], rel=1e-4)


def test_tokens_with_a_class_for_each_step(visit, random):
    x = gn.Input((None,), dtype="int32")
    model = gn.Model(x, gn.Dense(5)(gn.GRU(6)(gn.Embedding(5, 3)(x))), loss="cross_entropy", backend="numpy")
    texts = [random.integers(0, 5, length) for length in (8, 3, 5)]
    page = visit(model.inspect([text[:-1] for text in texts], [text[1:] for text in texts]))
    assert pixels(panel(page, "gru1")).shape[:2] == (7, 6)
    assert pixels(panel(page, "saliency")).shape[:2] == (7, 3)
    assert sum(int(cell) for cell in page.locator(".confusion td").all_inner_texts() if cell != "·") == 7 + 2 + 4


def test_attention_over_unequal_lengths_with_a_scalar_output(visit, random):
    x = gn.Input((None, 4))
    attended = gn.softmax(gn.Dense(4)(x) @ gn.transpose(x, (0, 2, 1))) @ x
    model = gn.Model(x, gn.mean(attended, axis=1)[:, 0], loss="mse", backend="numpy")
    sequences = [random.normal(size=(length, 4)) for length in (3, 7)]
    layers = section(visit(model.inspect(sequences, [0.5, 1.5])), "Layers")
    assert float(point_at(panel(layers, "getitem"), 0, 0)) == pytest.approx(model.predict(sequences[:1])[0], abs=1e-5)
    assert outlined(panel(layers, "input").first.locator(".field")) == (0, 0, 3, 4)


def test_without_data_it_shows_the_graph_and_weights(visit):
    page = visit(linear().inspect())
    assert page.locator("h2").all_inner_texts() == ["Network", "Health", "Weights"]
    page.locator(".diagram .learns").click()
    expect(panel(page, "out.weight").locator("canvas")).to_be_focused()


def test_names_stay_text(visit, random):
    text = "</script><u>{body}<!--"
    x = gn.Input(4, name=text + "x")
    outputs = [gn.Dense(2, name=text)(x), gn.Dense(2)(x)]
    model, data, labels = gn.Model(x, outputs, loss="cross_entropy"), random.normal(size=(4, 4)), np.arange(4) % 2
    model.metadata["classes"] = [text, "b"]
    model.fit(data, [labels, labels], epochs=2, record=2, verbose=False)
    page = visit(model.inspect(data, [labels, labels], title=text))
    assert page.locator("h1").inner_text() == page.locator(".confusion th").nth(1).text_content() == text
    assert "</script><u>" in page.locator(".chart").nth(1).text_content()
    assert page.locator("u").count() == 0


def test_a_huge_stage_is_reduced_and_says_so(visit):
    x = gn.Input((2, 900, 900))
    layers = section(visit(gn.Model(x, gn.relu(x)).inspect(np.ones((2, 2, 900, 900), np.float32))), "Layers")
    expect(panel(layers, "relu").locator(".note")).to_contain_text("Reduced to 1 in")
    point_at(panel(layers, "relu"), 5, 5)
    expect(layers.locator(".working")).to_contain_text("too large to trace")


def test_it_fits_a_phone_and_switches_theme(digits, visit, page):
    page.set_viewport_size({"width": 360, "height": 700})
    visit(digits[2])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("button", name="Light / dark").click()
    expect(page.locator("h1")).to_have_css("color", "rgb(227, 231, 238)")


def test_mistakes_are_explained(tmp_path):
    model, x = linear(), np.zeros((2, 4))
    deep = [gn.Input(1)]
    for _ in range(500):
        deep.append(-deep[-1])
    wide = gn.Input((None, 1))
    for mistake, message in [
        (lambda: model.inspect(np.zeros((2, 5))), "expected x of shape"),
        (lambda: model.inspect(x, [0, 3]), "label 3"),
        (lambda: model.inspect(None, [0, 1]), "no inputs"),
        (lambda: model.inspect(x, samples=0), "at least 1"),
        (lambda: model.inspect(x, samples=1001), "up to 1,000"),
        (lambda: model.inspect(x).save(tmp_path / "report.png"), "saved as .html"),
        (lambda: gn.Model(deep[0], deep[-1]).inspect(), "up to 500 stages"),
        (lambda: gn.Model(wide, gn.Dense(1000)(wide)).inspect(np.zeros((1, 60_000, 1))), "shorter sequences"),
    ]:
        with pytest.raises(gn.GlassnetError, match=message):
            mistake()
