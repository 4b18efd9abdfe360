"""The same digits from CSV, IDX, NumPy files and folders of images."""

import gzip
import struct

import numpy as np
import pytest
from PIL import Image

from glassnet.data import load, read
from glassnet.errors import DataError

IMAGES, LABELS = (part[:30] for part in read("mnist-sample"))
BYTES = np.round(IMAGES[:, 0] * 255).astype(np.uint8)
FLAT = BYTES.reshape(30, -1)
NAMES = [f"{y}x{x}" for y in range(1, 29) for x in range(1, 29)]
INDEX = np.arange(30)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype("u1").tobytes()


def assert_digits(result, labelled=True):
    np.testing.assert_array_equal(result[0], IMAGES)
    assert result[0].dtype == np.float32 and result[0].flags.writeable
    assert result[1].tolist() == LABELS.tolist() if labelled else result[1] is None


CSV = {
    "header": ([LABELS, FLAT], ["label", *NAMES], "%d"),
    "no header": ([LABELS, FLAT], [], "%d"),
    "label last": ([FLAT, LABELS], [], "%d"),
    "label last, named otherwise": ([FLAT, LABELS], [*NAMES, "answer"], "%d"),
    "floats": ([LABELS, FLAT], [], "%.1f"),
    "fractions": ([LABELS, IMAGES.reshape(30, -1)], [], "%.9g"),
    "index": ([INDEX, LABELS, FLAT], [], "%d"),
    "pandas": ([INDEX, FLAT, LABELS], ["", *map(str, range(785))], "%d"),
    "pandas, no index": ([LABELS, FLAT], list(map(str, range(785))), "%d"),
    "columns reversed": ([FLAT[:, ::-1], LABELS], [*NAMES[::-1], "label"], "%d"),
    "extra column": ([LABELS, FLAT, INDEX % 3], ["label", *NAMES, "writer"], "%d"),
    "unlabelled": ([FLAT], NAMES, "%d"),
    "unlabelled, no header": ([FLAT], [], "%d"),
    "unlabelled, index": ([INDEX, FLAT], [], "%d"),
}


@pytest.mark.parametrize("name", CSV)
def test_digit_csv(tmp_path, name):
    parts, header, number = CSV[name]
    np.savetxt(tmp_path / "a.csv", np.column_stack(parts), number, ",", header=",".join(header), comments="")
    assert_digits(read(tmp_path / "a.csv"), labelled="unlabelled" not in name)


def test_one_image_of_each_digit_keeps_its_labels(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.column_stack([np.arange(10), FLAT[:10]]), "%d", ",")
    assert read(tmp_path / "a.csv")[1].tolist() == list(range(10))


def test_a_pixel_out_of_range_is_named(tmp_path):
    rows = np.column_stack([LABELS, FLAT])
    rows[4, 2] = 300
    np.savetxt(tmp_path / "a.csv", rows, "%d", ",")
    with pytest.raises(DataError, match="line 5, column '3': expected a pixel from 0 to 255, got 300"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize(("mark", "pack", "suffix"), [("-", bytes, ""), (".", gzip.compress, ".gz")])
def test_idx_folder_and_file(tmp_path, mark, pack, suffix):
    for prefix, rows in (("train", slice(5)), ("t10k", slice(None))):
        (tmp_path / f"{prefix}-images{mark}idx3-ubyte{suffix}").write_bytes(pack(idx(BYTES[rows])))
        (tmp_path / f"{prefix}-labels{mark}idx1-ubyte{suffix}").write_bytes(pack(idx(LABELS[rows])))
    assert len(read(tmp_path)[0]) == 5
    assert_digits(read(tmp_path, split="test"))
    assert_digits(read(tmp_path / f"t10k-images{mark}idx3-ubyte{suffix}"))


@pytest.mark.parametrize("content", [idx(BYTES)[:-1], b"\0\0\x08\x03" + b"\xff" * 12, b"\0\0\x08\x03\0"])
def test_damaged_idx(tmp_path, content):
    (tmp_path / "images").write_bytes(content)
    with pytest.raises(DataError, match=r"cut short|IDX header"):
        read(tmp_path / "images")


def test_the_sample_is_part_of_mnist(shared):
    images, labels = read(shared / "data/mnist")
    assert images.shape == (60000, 1, 28, 28)
    assert_digits((images[:30], labels[:30]))


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": BYTES, "y": LABELS},
        {"X": FLAT, "Y": LABELS.astype(float)},
        {"images": BYTES[..., None], "labels": LABELS[:, None]},
        {"x_train": IMAGES.astype(">f8"), "y_train": LABELS, "x_test": BYTES[:2], "y_test": LABELS[:2]},
        {"arr_0": np.asfortranarray(BYTES), "arr_1": np.eye(10)[LABELS]},
    ],
)
def test_npz(tmp_path, arrays):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    assert_digits(read(tmp_path / "a.npz"))


def test_npy_alone_with_a_second_file_and_with_a_label_column(tmp_path):
    for name, array in {"x": BYTES, "y": LABELS, "both": np.column_stack([LABELS, FLAT])}.items():
        np.save(tmp_path / name, array)
    (tmp_path / "x.npy.gz").write_bytes(gzip.compress((tmp_path / "x.npy").read_bytes()))
    assert_digits(read(tmp_path / "x.npy.gz"), labelled=False)
    assert_digits(read(tmp_path / "x.npy", tmp_path / "y.npy"))
    assert_digits(read(tmp_path / "both.npy"))


def test_arrays_that_are_not_pixels_stay_as_they_are(tmp_path):
    x = np.random.default_rng(0).normal(size=(6, 5, 2)).astype(np.float32)
    np.savez(tmp_path / "a.npz", x=x, y=x[..., 0] > 0)
    inputs, targets = read(tmp_path / "a.npz")
    np.testing.assert_array_equal(inputs, x)
    np.testing.assert_array_equal(targets, x[..., 0] > 0)


def test_pickled_huge_and_nan_arrays_are_refused(tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([{}], object))
    np.save(tmp_path / "nan.npy", np.array([[1, 2], [3, np.nan]]))
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (2**40,)})
    (tmp_path / "junk.npz").write_bytes(b"PK\x03\x04junk")
    messages = {
        "pickled.npy": "got object",
        "nan.npy": "row 2",
        "huge.npy": "cut short",
        "junk.npz": "damaged",
    }
    for name, message in messages.items():
        with pytest.raises(DataError, match=message):
            read(tmp_path / name)


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def test_image_folder_with_train_and_test_parts(tmp_path):
    for row, (image, label) in enumerate(zip(BYTES, LABELS)):
        save(tmp_path / f"test/{label}/{row:02}.PNG", Image.fromarray(image))
    (tmp_path / "train").mkdir()
    (tmp_path / "test/0/.DS_Store").write_bytes(b"junk")
    images, labels = read(tmp_path, split="test")
    order = np.argsort(LABELS, kind="stable")
    np.testing.assert_array_equal(images, IMAGES[order])
    assert labels.tolist() == LABELS[order].tolist()


def test_images_of_mixed_sizes_and_modes(tmp_path):
    save(tmp_path / "red/a.png", Image.new("RGB", (400, 200), "red"))
    save(tmp_path / "red/b.bmp", Image.new("RGB", (400, 200), "red").quantize())
    save(tmp_path / "grey/c.png", Image.fromarray(np.full((30, 30), 0x3333, np.uint16)))
    samples = load(tmp_path)
    assert (samples.inputs.shape, samples.schema.classes) == ((3, 3, 64, 128), ["grey", "red"])
    np.testing.assert_allclose(samples.inputs[:, :, 9, 9], [[0.2] * 3, [1, 0, 0], [1, 0, 0]])


@pytest.mark.parametrize("cut", [3, 60])
def test_a_damaged_image_is_named_not_skipped(tmp_path, cut):
    save(tmp_path / "a/good.png", Image.fromarray(BYTES[0]))
    (tmp_path / "a/bad.png").write_bytes((tmp_path / "a/good.png").read_bytes()[:cut])
    with pytest.raises(DataError, match=r"bad\.png"):
        read(tmp_path)
