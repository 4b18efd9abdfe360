"""Image files, and folders of them with one subfolder a class."""

import io
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from glassnet.data import digits
from glassnet.data.inputs import are_bytes
from glassnet.data.schema import Options, Schema
from glassnet.data.source import check_values, entries_of
from glassnet.data.table import Column, Table, listing
from glassnet.errors import DataError

LONGEST_SIDE = 128  # of the images that a new model is trained on
_DIGIT_WORKING_SIDE = 512
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_COMPANIONS = {".txt", ".md", ".csv", ".json", ".xml", ".db", ".ini"}

File = Path | IO[bytes]


def read_image(content: bytes, source: str, options: Options, schema: Schema) -> Table:
    return _read_images({source: io.BytesIO(content)}, source, options, schema)


def read_image_folder(folder: Path, options: Options, schema: Schema) -> Table:
    paths = list(_walk(folder, set()))
    if not paths:
        raise DataError(f"{folder}: expected IDX files, or images in one subfolder for each class; found neither")
    table = _read_images({str(path): path for path in paths}, str(folder), options, schema)
    table.image_paths = [path.relative_to(folder).as_posix() for path in paths]
    labels = ["" if path.parent == folder else path.relative_to(folder).parts[0] for path in paths]
    if any(labels):
        table.columns = [Column.of_text("label", labels, lambda row: str(paths[row]))]
    return table


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Every file that should be an image, so that one that is not gets an error, not silence."""
    for path in entries_of(folder):
        if path.is_dir() and path.resolve() not in visited:
            yield from _walk(path, visited | {path.resolve()})
        elif not path.is_dir() and path.suffix.lower() not in _COMPANIONS:
            yield path


def _read_images(files: dict[str, File], source: str, options: Options, schema: Schema) -> Table:
    as_digits = bool(schema.digits if options.digits is None else options.digits)
    shape = digits.SHAPE if as_digits else _model_shape(schema, source) or _common_shape(files)
    check_values(len(files) * int(np.prod(shape)), source)
    pixels = np.empty((len(files), *shape), np.float32)
    for row, (name, file) in enumerate(files.items()):
        with _open(name, file) as image:
            pixels[row] = _digit(image, name) if as_digits else _fit(image, name, shape)
    return Table(source, array=pixels, row_names=list(files), prepared_digits=as_digits)


@contextmanager
def _open(name: str, file: File) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=_FORMATS) as image:
            yield image
    except Image.UnidentifiedImageError:
        raise DataError(f"{name}: expected an image ({listing(_FORMATS)}); convert or remove it") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"{name}: the image cannot be read ({error})") from None


def _model_shape(schema: Schema, source: str) -> tuple[int, ...] | None:
    match [size or 0 for size in schema.shape]:
        case []:
            return None
        case [1 | 3 as channels, height, width] | [height, width, 1 | 3 as channels] if height and width:
            return channels, height, width
        case sizes if np.prod(sizes) == digits.PIXELS:
            return digits.SHAPE
    raise DataError(f"{source}: holds images, but the model takes samples of shape {tuple(schema.shape)}")


def _common_shape(files: dict[str, File]) -> tuple[int, ...]:
    sizes: Counter[tuple[int, ...]] = Counter()
    channels = 1
    for name, file in files.items():
        with _open(name, file) as image:
            on_its_side = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
            sizes[image.size if on_its_side else image.size[::-1]] += 1
            channels = channels if Image.getmodebase(image.mode) == "L" else 3
    ((size, _),) = sizes.most_common(1)
    shrink = min(1, LONGEST_SIDE / max(size))
    return channels, *(max(1, round(side * shrink)) for side in size)


def _upright(image: Image.Image, name: str, mode: str, side: int) -> Image.Image:
    image.draft(None, (side, side))  # a large JPEG decodes much faster at a fraction of its size
    is_tiff, image = image.format == "TIFF", ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _in_bytes(image, name, is_tiff)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        drawn = np.asarray(image.convert("L"))[np.asarray(image.getchannel("A")) > 0]
        paper = "black" if drawn.size and drawn.min() > 200 else "white"
        image = Image.alpha_composite(Image.new("RGBA", image.size, paper), image)
    return image.convert(mode)


def _in_bytes(image: Image.Image, name: str, is_tiff: bool) -> Image.Image:
    """Pillow would clip wider greys to 8 bits, not scale them. With 32 bits, only the values tell what is white."""
    values = np.asarray(image)
    if image.mode == "F":
        white = 255 if are_bytes(values) else 1
    else:
        white = 255 if is_tiff and image.mode == "I" and values.max() <= 255 else 65535
    if not (fits := (values >= 0) & (values <= white)).all():
        raise DataError(f"{name}: expected pixels from 0 to {white}, got {values[~fits][0]:g}; scale the image")
    return Image.fromarray((values >> 8 if white > 255 else np.round(values * (255 / white))).astype(np.uint8))


def _fit(image: Image.Image, name: str, shape: tuple[int, ...]) -> np.ndarray:
    channels, height, width = shape
    image = _upright(image, name, "L" if channels == 1 else "RGB", 2 * max(height, width))
    pixels = np.asarray(image.resize((width, height), Image.Resampling.LANCZOS)).reshape(height, width, channels)
    return pixels.transpose(2, 0, 1) / np.float32(255)


def _digit(image: Image.Image, name: str) -> np.ndarray:
    image = _upright(image, name, "L", _DIGIT_WORKING_SIDE)
    image.thumbnail((_DIGIT_WORKING_SIDE, _DIGIT_WORKING_SIDE))
    return digits.prepare(np.asarray(image) / np.float32(255), name)
