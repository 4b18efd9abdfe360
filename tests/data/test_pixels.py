"""The same digits from CSV, IDX, NumPy files and folders of images."""

import gzip
import struct

import numpy as np
import pytest
from PIL import Image

from glassnet.data import Options, load, read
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
    save(tmp_path / "train/0/0.png", Image.fromarray(BYTES[1]))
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


def grey(path, level):
    save(path, Image.new("L", (8, 8), level))


def levels(images):
    return np.round(images.mean((1, 2, 3)) * 255).astype(int).tolist()


@pytest.mark.parametrize(
    ("file", "header", "row"),
    [
        ("{n}.png", "file,label", "{n}.png,{n}"),
        ("{n}.png", "", "{n}.png,{n}"),
        ("{n}.png", "label,file", "{n},{n}.png"),
        ("{n}.png", ",file,label", "{row},{n}.png,{n}"),
        ("{n}.png", "id,label", "{n},{n}"),
        ("{n:03}.png", "image,label", "{n:03},{n}"),
        ("cell.{n}.png", "file,label", "cell.{n},{n}"),
        ("{half}/{n}.png", "file,label", "{n}.png,{n}"),
        ("{half}/{rest}.png", "file,label", "{half}/{rest}.png,{n}"),
        ("{half}/{rest}.png", "file,label", "data\\images\\{half}\\{rest}.png,{n}"),
    ],
)
def test_a_labels_file_pairs_with_images_by_their_names(tmp_path, file, header, row):
    lines = [header]
    for place, n in enumerate(np.random.default_rng(0).permutation(30)):
        fields = {"n": n, "row": place, "half": "ab"[n % 2], "rest": n // 2}
        grey(tmp_path / "images" / file.format(**fields), int(n))
        lines.append(row.format(**fields))
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    images, labels = read(tmp_path / "images", tmp_path / "labels.csv")
    assert labels.ravel().tolist() == levels(images)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,label\nu.png,0\nv.png,1\nw.png,0\n", r"line 2: .*such as '1.png', got 'u.png'"),
        ("file,label\n1.png,0\n2.png,1\n3.png,0\n", "line 4: .*got '3.png'"),
        ("file,label\n1.png,0\n2.png,1\n2.png,0\n", "line 4: .*got '2.png' again"),
        ("id,label\n4,0\n5,1\n6,0\n", "line 2: .*got '4'"),
        ("0\n1\n0\n", "names no images.*add a column"),
    ],
)
def test_a_labels_file_that_does_not_name_each_image_is_refused(tmp_path, content, message):
    for number in (1, 2, 10):
        grey(tmp_path / f"images/{number}.png", number)
    (tmp_path / "labels.csv").write_text(content)
    with pytest.raises(DataError, match=message):
        read(tmp_path / "images", tmp_path / "labels.csv")


def test_bare_labels_follow_images_that_have_one_order(tmp_path):
    for number in (1, 2, 10):
        grey(tmp_path / f"images/{number:02}.png", number)
    (tmp_path / "labels.txt").write_text("0\n1\n1\n")
    images, labels = read(tmp_path / "images", tmp_path / "labels.txt")
    assert (levels(images), labels.tolist()) == ([1, 2, 10], [0, 1, 1])


@pytest.mark.parametrize("others", [["val"], ["valid"], ["Validation"], ["test", "val"]])
def test_a_validation_folder_is_the_test_part_where_there_is_no_other(tmp_path, others):
    grey(tmp_path / "train/ants/0.png", 10)
    grey(tmp_path / "train/bees/0.png", 20)
    (tmp_path / "train.txt").write_text("a list of the files")
    for level, part in enumerate(others, 30):
        save(tmp_path / part / "bees/0.png", Image.new("RGB", (9, 5), (level,) * 3))
    assert load(tmp_path).schema.classes == ["ants", "bees"]
    images, labels = read(tmp_path, split="test")
    assert (images.shape, levels(images), labels.tolist()) == ((1, 1, 8, 8), [30], [1])


@pytest.mark.parametrize("parts", [["train"], ["train", "test_a", "test_b"]])
def test_parts_are_never_classes(tmp_path, parts):
    for part in parts:
        grey(tmp_path / part / "ants/0.png", 0)
    with pytest.raises(DataError, match="name the part's folder"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("classes", "files"),
    [
        ("car train", ""),
        ("bus train", "validation_notes.txt"),
        ("cat dog", "train.txt val.txt"),
        ("receipt train_ticket valid_passport", ""),
        ("train_ticket valid_passport", ""),
        ("boots test_tubes training_shoes", ""),
    ],
)
def test_a_class_may_be_called_like_a_part(tmp_path, classes, files):
    for name in classes.split():
        grey(tmp_path / name / "0.png", 0)
    for name in files.split():
        (tmp_path / name).write_text("cat/0.png")
    assert load(tmp_path).schema.classes == classes.split()


@pytest.mark.parametrize(
    ("file", "content", "target", "expected"),
    [
        ("{}.png", "w,h\n1,7.5\n2,2.5\n0,1.5", None, [[1, 7.5], [2, 2.5], [0, 1.5]]),
        ("{}.png", "col,row\n1.5,1\n2,1\n0,2", None, [[1.5, 1], [2, 1], [0, 2]]),
        ("{}.png", "id,label\n1,5\n2,3\n3,5", None, [5, 3, 5]),
        ("img_{}.png", ",label\n0,5\n1,3\n2,5", None, [5, 3, 5]),
        ("img_{}.png", "id,label\n1,5\n2,3\n3,5", None, [5, 3, 5]),
        ("img_{}.png", "label,note\n5,dim\n3,torn\n5,fine", "label", [5, 3, 5]),
        ("img_{}.png", "file,label\nIMG_1.PNG,3\nIMG_0.PNG,5\nIMG_2.PNG,5", None, [5, 3, 5]),
    ],
)
def test_only_a_column_of_names_orders_a_labels_file(tmp_path, file, content, target, expected):
    for number in range(3):
        grey(tmp_path / "images" / file.format(number), number)
    (tmp_path / "labels.csv").write_text(content)
    assert read(tmp_path / "images", tmp_path / "labels.csv", target=target)[1].tolist() == expected


def test_a_test_part_may_have_longer_sequences(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=-np.ones((4, 10, 2)), x_test=-np.ones((3, 20, 2)))
    assert read(tmp_path / "a.npz", split="test")[0].shape == (3, 20, 2)


def test_the_test_part_of_an_npz_has_the_training_parts_classes_and_means(tmp_path):
    parts = {"x_train": [[1.0], [3.0]], "y_train": ["ant", "bee"], "x_test": [[np.nan], [9.0]], "y_test": ["bee"] * 2}
    np.savez(tmp_path / "a.npz", **parts)
    x, y = read(tmp_path / "a.npz", split="test", impute=True)
    assert (x.tolist(), y.tolist()) == ([[2], [9]], [1, 1])


def test_test_inputs_never_get_the_training_targets(tmp_path):
    np.savez(tmp_path / "a.npz", x=[[1.0], [3.0]], y=[0, 1], x_test=[[5.0], [9.0]])
    assert read(tmp_path / "a.npz", split="test")[1] is None


@pytest.mark.parametrize(("dtype", "white"), [("f4", 1), ("f4", 255), ("i4", 255), ("i4", 65535), ("u2", 65535)])
def test_a_tiff_of_wide_greys(tmp_path, dtype, white):
    save(tmp_path / "a.tif", Image.fromarray((BYTES[0] * (white / 255)).astype(dtype)))
    np.testing.assert_array_equal(read(tmp_path / "a.tif")[0], IMAGES[:1])


@pytest.mark.parametrize("stray", [-0.5, 1.5, np.nan])
def test_a_float_tiff_out_of_range_is_refused(tmp_path, stray):
    save(tmp_path / "a.tif", Image.fromarray(np.float32([[0.1, 0.5], [0.9, stray]])))
    with pytest.raises(DataError, match=rf"a\.tif: expected pixels from 0 to 1, got {stray}"):
        read(tmp_path / "a.tif")


def test_a_missing_pixel_gets_the_training_files_mean(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.column_stack([LABELS, FLAT]), "%d", ",")
    (tmp_path / "new.csv").write_text(",".join("NA" if k == 400 else str(x) for k, x in enumerate(FLAT[0])))
    schema = load(tmp_path / "a.csv").schema_to_keep()
    found = load(tmp_path / "new.csv", None, Options(impute=True, header=False), schema).inputs
    assert found.flat[400] == pytest.approx(FLAT[:, 400].mean() / 255) and found.max() == 1
