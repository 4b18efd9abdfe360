"""`show` in a browser, and as a PNG."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from view.pointing import outlined, panel, pixels, point_at, read

from glassnet.errors import GlassnetError
from glassnet.view import show


def test_one_slider_steps_all_panels_and_the_shorter_holds(visit, random):
    grid = random.normal(size=(5, 8, 6, 7)).astype(np.float32)
    short = random.normal(size=(2, 4, 3))
    page = visit(show({"grid": grid, "short": short}, frame_label="Image", columns=4))
    slider = page.get_by_role("slider", name="Image")
    for frame in range(5):
        index, value = read(panel(page, "grid"), 7 + 2, 8 + 3)
        assert index == (5, 2, 3)
        assert np.float32(value) == grid[frame, 5, 2, 3]
        assert read(panel(page, "short"), 3, 1) == ((3, 1), short[min(frame, 1), 3, 1])
        slider.press("ArrowRight")


def test_it_starts_paused_and_plays(visit, page, request):
    request.addfinalizer(page.close)  # the clock stays with the tab
    page.clock.install()
    visit(show(np.arange(1000)))
    page.clock.run_for(2000)
    expect(page.get_by_role("slider")).to_have_value("0")
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(2000)
    page.get_by_role("button", name="Pause").click()
    stopped = page.get_by_role("slider").input_value()
    page.clock.run_for(2000)
    assert int(stopped) > 0
    assert page.get_by_role("slider").input_value() == page.locator(".number").inner_text() == stopped


def test_keys_read_values_across_tiles(visit):
    page = visit(show(np.arange(16).reshape(4, 2, 2), frame_axis=None))
    for key in ["ArrowRight", "ArrowRight", "ArrowRight", "ArrowDown"]:
        page.locator("canvas").press(key)
    assert page.locator(".readout").inner_text() == "[1, 1, 0] = 6"


def test_colour_images_and_another_frame_axis(visit, random):
    rgba = random.integers(0, 256, (1, 5, 6, 4), dtype=np.uint8)
    rgba[..., 3] = 255
    first = rgba[..., :3].transpose(0, 3, 1, 2) / 255
    page = visit(show({"last": rgba, "first": first, "axis": np.arange(6).reshape(2, 3)}, frame_axis=[0, 0, 1]))
    np.testing.assert_array_equal(pixels(panel(page, "last")), rgba[0])
    np.testing.assert_array_equal(pixels(panel(page, "first")), rgba[0])
    assert point_at(panel(page, "last"), 1, 2) == "[1, 2, :] = " + ", ".join(map(str, rgba[0, 1, 2]))
    assert read(panel(page, "axis"), 0, 1) == ((1,), 3)


def test_signed_data_is_centred_on_zero_and_options_apply_by_panel(visit):
    values = np.array([[-1.0, 0, 4]])
    options = {
        "cmap": [None, "gray"],
        "value_range": [None, (0, 8)],
        "stats": [True, False],
        "size": [90, 30],
    }
    page = visit(show({"signed": values, "grey": values}, **options))
    blue, white, red = pixels(panel(page, "signed"))[0]
    assert blue[2] > blue[0] and white.min() > 240 and red[0] > red[2]
    assert panel(page, "signed").locator(".legend span").all_inner_texts() == ["-4", "4"]
    assert pixels(panel(page, "grey"))[0, :, 0].tolist() == [0, 0, 128]
    assert page.locator(".stats").all_inner_texts() == ["3 min -1 max 4"]
    assert [canvas.bounding_box()["width"] for canvas in page.locator("canvas").all()] == [90, 30]


def test_markers_follow_the_frame(visit):
    marker = {"points": [(0, 1), (2, 3), (1, 0)], "faded": True, "color": "red"}
    page = visit(show(np.zeros((3, 4)), frame_axis=None, markers=[marker]))
    assert outlined(page.locator(".marker")) == (0, 1, 1, 1)
    page.get_by_role("slider").fill("1")
    assert outlined(page.locator(".marker")) == (2, 3, 1, 1)
    assert outlined(page.locator(".faded")) == (0, 0, 3, 4)


def test_a_constant_is_flat_with_its_value_in_the_legend(visit):
    page = visit(show({"a": np.full((1, 4, 4), 0.7312, np.float32), "b": np.full((1, 4, 4), -5)}))
    assert page.locator(".legend").all_inner_texts() == ["0.7312", "-5"]
    assert len(np.unique(pixels(panel(page, "a")).reshape(-1, 4), axis=0)) == 1


def test_nan_and_infinity_are_marked_and_change_no_other_frame(visit):
    frames = np.array([[0, 1], [1, 2], [np.nan, np.inf]])
    page = visit(show({"bad": frames, "good": frames[:2]}))
    for frame in "01":
        page.get_by_role("slider").fill(frame)
        np.testing.assert_array_equal(pixels(panel(page, "bad")), pixels(panel(page, "good")))
    page.get_by_role("slider").fill("2")
    bad = panel(page, "bad")
    assert bad.locator(".warning").inner_text() == "1 NaN, 1 infinite"
    assert outlined(bad.locator(".crosses")) == (0, 0, 1, 2)
    assert [point_at(bad, 0, column) for column in (0, 1)] == ["[0] = NaN", "[1] = inf"]


def test_tiny_gradients_are_readable(visit):
    page = visit(show(np.array([[1.25e-7, -3e-8]], np.float32)))
    assert point_at(page.locator(".panel"), 0, 0) == "[0] = 1.25e-7"
    assert page.locator(".stats").inner_text() == "2 min -3e-8 max 1.25e-7"


def test_labels_stay_text(visit):
    text = "</script><b>{body}<!--<script>&amp;"
    page = visit(show(np.zeros((2, 2)), title=text, labels=text, frame_label=text))
    assert page.get_by_text(text, exact=True).count() == 3
    assert page.title() == text
    assert page.locator("b").count() == 0


def test_huge_arrays_are_reduced_and_say_so(visit):
    wide = np.arange(40_000 * 3, dtype=np.float32).reshape(1, 3, 40_000)
    wide[0, 0, 1] = np.nan
    page = visit(show({"wide": wide, "many": np.zeros((60_000, 28, 28), np.uint8)}))
    assert page.locator(".note").all_inner_texts() == [
        "Reduced to 1 in 5 along axis 1. 1 left out are NaN or infinite.",
        "Reduced to the first 2,551 of 60,000 frames.",
    ]
    index, value = read(panel(page, "wide"), 1, 4000)
    assert index[1] > 19_000 and value == wide[0][index]


def test_it_fits_a_phone_and_follows_the_dark_theme(visit, page, random):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    visit(show([random.normal(size=(2, 120, 1568))], title="A wide matrix"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("h2").evaluate("title => getComputedStyle(title).color") == "rgb(227, 231, 238)"


def test_a_png_has_the_pixels_of_the_page(visit, tmp_path, random):
    values = random.normal(size=(2, 6, 5, 5))
    values[1, 2, 3, 4] = np.nan
    figure = show(values, size=17, legend=False, stats=False)
    figure.frame = 1
    shown = pixels(visit(figure).locator(".panel"))
    shown[shown[..., 3] == 0] = 255
    png = np.asarray(Image.open(figure.save(tmp_path / "figure.png")))
    windows = np.lib.stride_tricks.sliding_window_view(png, (11, 17, 3))
    assert (windows == shown[..., :3]).all(axis=(3, 4, 5)).sum() == 1


@pytest.mark.parametrize(
    ("shape", "picture"),
    [
        ((), (1, 1)),
        ((10,), (1, 10)),
        ((120,), (6, 20)),
        ((1, 28, 28), (28, 28)),
        ((28, 28, 1), (28, 28)),
        ((3, 28, 28), (28, 86)),
        ((16, 1, 3, 3), (15, 15)),
        ((32, 16, 3, 3), (127, 63)),
        ((8, 4, 1, 1), (8, 4)),
        ((50, 96), (50, 96)),
    ],
)
def test_layouts(shape, picture, random):
    assert show(random.normal(size=shape), frame_axis=None).panels[0].layout.picture_shape == picture


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (np.zeros((0, 3)), {}, "from 1 to"),
        (np.broadcast_to(0.0, (10**6, 10**6)), {}, "Pass a slice"),
        ([np.zeros(1)] * 1000, {}, "np.stack"),
        (["a"], {}, "real numbers"),
        ([[1], [1, 2]], {}, "rectangular"),
        (np.array([2**60]), {}, "2\\*\\*53"),
        (np.zeros(3), {"labels": ["a", "b"]}, "each of 1 panels"),
        (np.zeros(3), {"cmap": "nonesuch"}, "colour map"),
        (np.zeros(3), {"value_range": (1, 0)}, "low < high"),
        (np.zeros(3), {"size": 0}, "whole number"),
        (np.zeros(3), {"frame_axis": 1}, "an axis of"),
        (np.zeros((3, 8, 8)), {"rgb": True}, "frame_axis=None"),
        (np.zeros((2, 3)), {"markers": [{"points": [0, 3]}]}, "an index into"),
        (np.zeros((2, 3)), {"markers": [{"points": [0], "panel": 1}]}, "from 0 to 0"),
        (np.zeros((2, 3)), {"markers": [{"points": [0], "color": "url(x)"}]}, "Expected a colour"),
        (np.zeros((2, 3)), {"markers": [{"points": [0], "colour": "red"}]}, "may have"),
    ],
)
def test_mistakes_are_explained(arrays, options, message):
    with pytest.raises(GlassnetError, match=message):
        show(arrays, **options)
