"""Framing a photo of a digit as MNIST's are: white on black, 20 pixels long, its mass centred in 28."""

import numpy as np

from glassnet.errors import DataError

SIDE = 28
SHAPE = (1, SIDE, SIDE)
PIXELS = SIDE * SIDE

_BOX = 20
_CENTRE = 14
_LEAST_CONTRAST = 0.08


def are_framed(images: np.ndarray) -> bool:
    """Whether nearly all of these images, (n, 28, 28) in 0..1, are framed as MNIST's digits are."""
    return bool(np.mean([_is_framed(image) for image in images]) > 0.9)


def prepare(photo: np.ndarray, source: str) -> np.ndarray:
    """A grey photo in 0..1, of any size, as a (28, 28) image."""
    if _is_framed(photo):
        return photo
    ink = _level(photo, source)
    ink = _thicken(ink[_bounds(_main_strokes(ink > 0.3))])
    return _centre(_shrink(ink))


def _is_framed(image: np.ndarray) -> bool:
    if image.shape != (SIDE, SIDE) or not image.any():
        return False
    length = max(image[_bounds(image > 0)].shape)
    return _BOX - 2 <= length <= _BOX and bool(np.abs(_centre_of_mass(image) - _CENTRE).max() <= 1)


def _level(photo: np.ndarray, source: str) -> np.ndarray:
    """Ink as 1 and paper as 0, whichever is the darker, and however unevenly the paper is lit."""
    difference = photo - _paper(photo)
    few = max(1, photo.size // 2000)  # so that a speck or a glint does not set the scale
    darkest, lightest = np.sort(difference, axis=None)[[few, -few - 1]] if photo.size > 2 else (0, 0)
    contrast = darkest if -darkest > lightest else lightest
    if abs(contrast) < _LEAST_CONTRAST:
        raise DataError(f"{source}: expected a digit, but the image is blank or too faint")
    return np.clip((difference / contrast - 0.25) / 0.5, 0, 1)


def _paper(photo: np.ndarray) -> np.ndarray:
    """A quadratic surface fitted to the paper, refitted without the pixels that stand out from it."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in photo.shape), indexing="ij")
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    step = max(1, min(photo.shape) // 64)
    rows, values = terms[::step, ::step].reshape(-1, 6), photo[::step, ::step].ravel()
    misfit = np.abs(values - np.median(values))
    for _ in range(5):
        is_paper = misfit <= 2 * np.median(misfit) + 1e-3
        weights = np.linalg.lstsq(rows[is_paper], values[is_paper])[0]
        misfit = np.abs(values - rows @ weights)
    return terms @ weights


def _main_strokes(ink: np.ndarray) -> np.ndarray:
    """The ink without specks: connected patches, on a coarse grid, that are small beside the largest."""
    cell = max(1, max(ink.shape) // 64)
    rows, columns = np.nonzero(ink)
    patch = np.zeros((ink.shape[0] // cell + 1, ink.shape[1] // cell + 1), np.int32)
    patch[rows // cell, columns // cell] = 1
    patch *= np.arange(1, patch.size + 1).reshape(patch.shape)
    while not np.array_equal(patch, spread := _dilate(patch) * (patch > 0)):
        patch = spread
    patch_of_pixel = patch[rows // cell, columns // cell]
    areas = np.bincount(patch_of_pixel)
    kept = areas[patch_of_pixel] >= 0.1 * areas.max()
    strokes = np.zeros_like(ink)
    strokes[rows[kept], columns[kept]] = True
    return strokes


def _thicken(ink: np.ndarray) -> np.ndarray:
    """A pen's line on a large page would fade to nothing at 20 pixels, where MNIST's are over two wide."""
    while max(ink.shape) > 2 * _BOX and _stroke_width(ink) < 0.11 * max(ink.shape):
        ink = _dilate(np.pad(ink, 1))
    return ink


def _stroke_width(ink: np.ndarray) -> float:
    """Twice the area over the length of the outline."""
    return float(2 * ink.sum() / np.hypot(*np.gradient(np.pad(ink, 2))).sum())


def _shrink(ink: np.ndarray) -> np.ndarray:
    from PIL import Image

    height, width = (max(1, round(size * _BOX / max(ink.shape))) for size in ink.shape)
    small = np.asarray(Image.fromarray(ink.astype(np.float32)).resize((width, height), Image.Resampling.HAMMING))
    return np.clip(small / small.max(), 0, 1)


def _centre(digit: np.ndarray) -> np.ndarray:
    room = SIDE - np.array(digit.shape)
    before = np.clip(np.round(_CENTRE - _centre_of_mass(digit)).astype(int), 0, room)
    return np.pad(digit, list(zip(before, room - before)))


def _centre_of_mass(image: np.ndarray) -> np.ndarray:
    return (np.indices(image.shape) * image).sum(axis=(1, 2)) / image.sum()


def _bounds(mask: np.ndarray) -> tuple[slice, ...]:
    return tuple(slice(indices.min(), indices.max() + 1) for indices in np.nonzero(mask))


def _dilate(image: np.ndarray) -> np.ndarray:
    """The maximum of each pixel's 3×3 neighbourhood."""
    padded = np.pad(image, 1)
    rows = np.maximum(np.maximum(padded[:-2], padded[1:-1]), padded[2:])
    return np.maximum(np.maximum(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])
