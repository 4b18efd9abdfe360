"""A photo of a digit comes out as the MNIST image that it was made from."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw

from glassnet.data import load, read
from glassnet.errors import DataError

IMAGES = read("mnist-sample")[0][:10, 0]


def photograph(digit, paper=0.6, ink=0.15, shade=0.0):
    """Off-centre on a noisy page of 200×300, with a speck."""
    page = np.zeros((300, 200), np.float32)
    page[150:290, 10:150] = np.asarray(Image.fromarray(digit).resize((140, 140), Image.Resampling.BILINEAR))
    page[20:23, 180:183] = 1
    light = 1 - shade * np.linspace(0, 1, 300)[:, None]
    grey = (paper + (ink - paper) * page) * light + np.random.default_rng(0).normal(0, 0.01, page.shape)
    return Image.fromarray((grey.clip(0, 1) * 255).astype(np.uint8))


def likeness(image, original):
    return np.corrcoef(image.ravel(), original.ravel())[0, 1]


@pytest.mark.parametrize("look", [{}, {"shade": 0.45}, {"paper": 0.1, "ink": 0.9}, {"paper": 0.5, "ink": 0.3}])
def test_a_photo_is_inverted_levelled_centred_and_scaled(tmp_path, look):
    for row, digit in enumerate(IMAGES):
        photograph(digit, **look).save(tmp_path / f"{row}.jpg")
    images, _ = read(tmp_path, digits=True)
    assert images.shape == (10, 1, 28, 28)
    assert np.mean([likeness(*pair) for pair in zip(images, IMAGES)]) > 0.85
    assert (images.max(axis=(1, 2, 3)) == 1).all() and not images[:, 0, 0].any()
    assert load(tmp_path, schema=load("mnist-sample").schema).inputs.tolist() == images.tolist()


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photograph(IMAGES[0]).save(tmp_path / "upright.png")
    photograph(IMAGES[0]).rotate(90, expand=True).save(tmp_path / "sideways.jpg", exif=exif)
    assert likeness(*read(tmp_path, digits=True)[0]) > 0.95


def test_a_thin_line_on_a_transparent_page_gets_mnists_weight(tmp_path):
    page = Image.new("RGBA", (900, 900))
    ImageDraw.Draw(page).ellipse((100, 100, 500, 700), outline="black", width=5)
    page.save(tmp_path / "zero.png")
    (image,), _ = read(tmp_path / "zero.png", digits=True)
    assert 0.6 < image.sum() / IMAGES[1].sum() < 1.4 and image[0, 14, 14] == 0


def test_an_mnist_image_is_left_alone(tmp_path):
    Image.fromarray(np.round(IMAGES[0] * 255).astype(np.uint8)).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read(tmp_path / "a.png", digits=True)[0][0, 0], IMAGES[0])


@pytest.mark.parametrize("size", [(1, 1), (200, 300)])
def test_a_blank_page_is_refused(tmp_path, size):
    Image.new("L", size, 200).save(tmp_path / "a.png")
    with pytest.raises(DataError, match="blank"):
        read(tmp_path / "a.png", digits=True)


def test_other_small_pictures_are_not_taken_for_digits(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).integers(0, 256, (5, 28, 28), np.uint8))
    assert load(tmp_path / "a.npy").schema.digits is False
