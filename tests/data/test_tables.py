"""Tables as people save them give the clean file's arrays, or an error that names the cause."""

import csv
import gzip
import io
import sys

import numpy as np
import pytest

import glassnet as gn
from glassnet.data import Options, Schema, load, read
from glassnet.errors import DataError

HEADER = "length,width,species"
ROWS = ["5.1,3.5,setosa", "-4.9,1003,virginica", "4.7,3.25,setosa", "0.5,3,versicolor"]
CLEAN = "\n".join([HEADER, *ROWS, ""])
X = np.float32([[5.1, 3.5], [-4.9, 1003], [4.7, 3.25], [0.5, 3]])
Y = [0, 2, 0, 1]


def lines(change, header=True):
    """The clean table with `change(cells, row)` applied to each line; the header is row -1."""
    numbered = enumerate([HEADER, *ROWS] if header else ROWS, -header)
    return "".join(",".join(change(line.split(","), row)) + "\n" for row, line in numbered)


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


SAME = {
    "clean": CLEAN,
    "gzipped": gzip.compress(CLEAN.encode()),
    "no header": "\n".join(ROWS),
    "label first": lines(lambda cells, row: [cells[2], *cells[:2]]),
    "label first, no header": lines(lambda cells, row: [cells[2], *cells[:2]], header=False),
    "pandas index": lines(lambda cells, row: ["" if row < 0 else str(row), *cells]),
    "id": lines(lambda cells, row: ["PlantId" if row < 0 else str(90 - row), *cells]),
    "index, no header": lines(lambda cells, row: [str(row + 1), *cells], header=False),
    "names, no header": lines(lambda cells, row: [f"plant {row}", *cells], header=False),
    "R row names": lines(lambda cells, row: cells if row < 0 else [f'"{row + 1}"', *cells]),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": "\n".join(ROWS).replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "space after commas": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark, no header": "\ufeff" + "\n".join(ROWS),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n  \n"),
    "rows of separators": ",,\n" + CLEAN.replace("setosa\n", "setosa\n,,\n"),
    "title": "Flowers, measured in 2020\n\n" + CLEAN,
    "padded title": "Flowers,,\n,,\n" + CLEAN,
    "title, CRLF": ("Flowers\n\n" + CLEAN).replace("\n", "\r\n"),
    "title, no header": "Flowers\n" + "\n".join(ROWS),
    "export details": "Rows,4\nsep=,\n" + CLEAN,
    "comments": "# measured by hand\n" + CLEAN + "# the end\n",
    "separator ends lines": CLEAN.replace("\n", ",\n"),
    "separator ends rows": HEADER + "\n" + "".join(row + ",\n" for row in ROWS),
    "all quoted": lines(lambda cells, row: [f'"{cell}"' for cell in cells]),
    "rows of quoted blanks": CLEAN.replace("setosa\n", 'setosa\n""," ",""\n'),
    "quote in a comment": CLEAN.replace("setosa\n", 'setosa\n# 5" wide\n,,\n', 1),
    "exponents": CLEAN.replace("1003", "1.003E+03"),
    "typographic minus": CLEAN.replace("-", "−"),
    "letter case": CLEAN.replace("3.5,setosa", "3.5, Setosa"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_saved_variant_gives_the_clean_arrays(write, content):
    x, y = read(write(content))
    np.testing.assert_array_equal(x, X)
    assert (x.dtype, y.tolist()) == (np.float32, Y)


REFUSED = {
    "empty": ("", "the file is empty"),
    "empty and gzipped": (gzip.compress(b"\n"), "the file is empty"),
    "gzip cut short": (gzip.compress(CLEAN.encode())[:-9], "damaged or cut short"),
    "header only": (HEADER, "only a header"),
    "not UTF-8": (CLEAN.replace("virg", "vírg").encode("latin-1"), "line 3: expected UTF-8"),
    "short row": (CLEAN + "\n1,2\n", "line 7: expected 3 cells, got 2"),
    "long row": (CLEAN.replace("1003", "1,003"), "line 3: expected 3 cells, got 4"),
    "short first row": ("5.1,3.5\n" + "\n".join(ROWS), "line 1: expected 3 cells, got 2"),
    "missing cell": ("Title\n\n" + CLEAN.replace("3.25", ""), "line 6, column 'width': the cell is missing"),
    "NA": (CLEAN.replace("3.25", "NA"), "line 4, column 'width': the cell is missing"),
    "row of NA": (CLEAN + "NA,NA,NA\n", "line 6, column 'length': the cell is missing"),
    "missing target": (CLEAN.replace("versicolor", ""), "line 5, column 'species': the target is missing"),
    "word among numbers": (CLEAN.replace("4.7", "about 5"), "line 4, column 'length'.*'about 5'"),
    "error in first cell": ("\n".join(ROWS).replace("5.1", "#DIV/0!"), "line 1, column '1'.*#DIV/0!"),
    "word among labels": ("a,label\n1,0\n2,1\n3,one\n4,0\n", "line 4, column 'label'.*'one'"),
    "thousands": (CLEAN.replace("1003", '"1,003"'), "line 3, column 'width'.*'1,003'"),
    "thousands or decimals": ("a;label\n1,003;0\n2,500;1\n", "line 2, column 'a'.*'1,003'"),
    "too large": (CLEAN.replace("1003", "1e39"), "line 3, column 'width'.*float32"),
    "units row": (CLEAN.replace("species\n", "species\ncm,cm,\n"), "line 2, column 'length'.*'cm'"),
    "totals row": (CLEAN + "5.4,1012.75,Total\n", "line 6.*totals row"),
    "open quote": (CLEAN.replace(",virginica", ',"virginica'), "line 3: a quote is left open"),
    "repeated name": (CLEAN.replace("width", "length"), "2 columns are named 'length'"),
    "no clear target": ("a,b\n0.5,1.5\n2.5,3.5\n", "give --target"),
    "two clear targets": ("sex,age,port\nm,1.5,C\nf,2.5,S\nm,3.5,S\n", "give --target"),
    "header or data": ("0,1,2\n1,1,2\n2,1,3\n", "--header or --no-header"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_damaged_or_ambiguous_table_names_the_cause(write, content, message):
    with pytest.raises(DataError, match=f"table.csv.*{message}"):
        read(write(content))


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    np.testing.assert_array_equal(read("-")[0], X)


def test_text_columns_become_categories_and_the_target_is_chosen_by_name(write):
    x, y = read(write("town,price,rooms\nOslo,1.5,2\nBergen,2.5,3\nOSLO,4,1\nBergen,3,1\n"), target="Price")
    assert x.tolist() == [[0, 1, 2], [1, 0, 3], [0, 1, 1], [1, 0, 1]]
    assert y.tolist() == [[1.5], [2.5], [4], [3]]


def test_letters_and_genotypes_keep_their_case(write):
    assert load(write("x,label\n1,a\n2,A\n3,Aa\n4,aa\n5,AA\n")).schema.classes == ["A", "AA", "Aa", "a", "aa"]


def test_impute_fills_the_mean_and_the_commonest(write):
    x, _ = read(write("a,b,label\n1,u,0\n,v,1\n5,,0\n3,v,1\n"), impute=True)
    assert x.tolist() == [[1, 1, 0], [3, 0, 1], [5, 0, 1], [3, 0, 1]]


def test_ignore_and_categorical(write):
    x, _ = read(write("note,kids,label\n7,1,0\n8,3+,1\n9,1.0,1\n"), ignore="note", categorical="kids")
    assert x.tolist() == [[1, 0], [0, 1], [1, 0]]


def test_integer_labels_keep_their_values(write):
    path = write("a,label\n" + "".join(f"{i / 2},{i}.0\n" for i in range(1, 27)))
    assert read(path)[1].tolist() == list(range(1, 27))
    assert load(path).targets.tolist() == list(range(26))


@pytest.mark.parametrize(
    ("cells", "task"),
    [
        (["1,0", "0,1", "1,0"], "classes"),
        (["1,1", "0,1", "0,0"], "labels"),
        (["1,2", "3,4", "5,6"], "numbers"),
    ],
)
def test_several_target_columns(write, cells, task):
    path = write("x,p,q\n" + "".join(f"0.5,{row}\n" for row in cells))
    assert load(path, options=Options(target=["p", "q"])).schema.task == task


def test_a_table_without_targets(write):
    x, y = read(write("a,b\n1,2\n3,4\n"), target=[])
    assert (x.tolist(), y) == ([[1, 2], [3, 4]], None)


def test_an_unknown_column_gets_a_suggestion(write):
    with pytest.raises(DataError, match="did you mean 'species'"):
        read(write(CLEAN), target="specis")


def test_too_many_categories_are_refused(write):
    rows = "".join(f"1,w{i // 2},{i % 2}\n" for i in range(2100))
    with pytest.raises(DataError, match=r"column 'word'.*1,050.*--ignore"):
        read(write("a,word,label\n" + rows))


def test_a_file_past_the_limit_is_refused_packed_or_not(write, monkeypatch):
    monkeypatch.setattr("glassnet.data.source.MAX_FILE_BYTES", 1000)
    for content in (b"1," * 1000, gzip.compress(b"1," * 1000)):
        with pytest.raises(DataError, match="limit of 1,000 bytes"):
            read(write(content))


class TestALaterFile:
    @pytest.fixture
    def schema(self, write):
        learnt = load(write("id,size,colour,label\n1,2,red,b\n2,4,blue,a\n3,9,red,c\n", "train.csv")).schema
        return Schema.from_metadata(learnt.to_metadata())

    @pytest.mark.parametrize(
        "content",
        [
            "Colour,extra,SIZE,id\nRed,x,7,007\n",
            "007,7,red\n",
            "007,7,red,c\n",
            "7,red\n",
            "size,colour\n7,red",
        ],
    )
    def test_is_matched_by_name_or_position(self, write, schema, content):
        assert load(write(content), schema=schema).inputs.tolist() == [[7, 0, 1]]

    def test_keeps_row_names_and_class_numbers(self, write, schema):
        samples = load(write("label,id,size,colour\nc,007,1,red\n"), schema=schema)
        assert (samples.row_names, samples.targets.tolist()) == (["007"], [2])

    def test_is_imputed_from_the_training_file(self, write, schema):
        samples = load(write("size,colour\n?,green\n1,blue\n"), None, Options(impute=True), schema)
        assert samples.inputs.tolist() == [[5, 0, 1], [1, 1, 0]]

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            ("size,label\n1,a\n", "lacks the model's columns colour"),
            ("size,colour\n1,green\n", "expected one of blue, red, got 'green'"),
            ("size,colour,label\n1,red,z\n", "expected one of the classes a, b, c, got 'z'"),
            ("1,2,3,4,5\n", "expected the 4 columns"),
        ],
    )
    def test_that_does_not_fit_is_refused(self, write, schema, content, message):
        with pytest.raises(DataError, match=message):
            load(write(content), schema=schema)


class TestASecondFile:
    def test_of_kann(self, shared):
        cases = shared / "kann/cases"
        samples = load(cases / "sample-x.knd", cases / "sample-y.knd")
        x, y = (np.genfromtxt(cases / f"sample-{name}.knd", np.float32)[:, 1:] for name in "xy")
        np.testing.assert_array_equal(samples.inputs, x)
        np.testing.assert_array_equal(samples.targets, y.argmax(axis=1))
        assert (samples.schema.classes, samples.row_names[1]) == (["alpha", "beta", "gamma"], "s2")

    def test_pairs_by_name_where_only_the_order_differs(self, write):
        inputs, targets = write("id,a\nu,1\nv,2\nw,3\n"), write("id,label\nw,30\nu,10\nv,20\n", "y.csv")
        assert read(inputs, targets)[1].tolist() == [10, 20, 30]

    def test_of_bare_labels(self, write):
        assert read(write("1,2\n3,4\n5,7\n"), write("cat\ndog\ncat\n", "y.txt"))[1].tolist() == [0, 1, 0]

    def test_of_another_length_is_refused(self, write):
        with pytest.raises(DataError, match=r"y\.txt: has 2 rows, but .* has 3"):
            read(write("1,2\n3,4\n5,7\n"), write("0\n1\n", "y.txt"))


def test_a_knd_row_of_another_width_is_not_dropped(write):
    with pytest.raises(DataError, match="line 3: expected 3 cells, got 2"):
        read(write("#s\ta\tb\n1\t2\t3\n2\t4\n3\t5\t6\n", "x.knd"))


@pytest.mark.parametrize(
    ("cells", "problem", "count"),
    [
        ([f"2024-03-{row % 5 + 1:02}" for row in range(30)], "holds dates", 5),
        ([f"{row % 5 + 1}/3/24 10:00" for row in range(30)], "holds dates", 5),
        ([f"ticket {max(row, 4)}" for row in range(30)], "25 of its 30 cells are like no other", 26),
    ],
)
def test_a_column_that_new_rows_will_not_repeat_needs_a_choice(write, cells, problem, count):
    path = write("size,odd,label\n" + "".join(f"{row},{cell},{row % 2}\n" for row, cell in enumerate(cells)))
    with pytest.raises(DataError, match=f"column 'odd': {problem}.*--ignore.*--categorical"):
        read(path)
    assert read(path, ignore="odd")[0].shape == (30, 1)
    assert read(path, categorical="odd")[0].shape == (30, 1 + count)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("odd", ["good\n#blessed", "good\n", "a\n,,\nb", "a\n# b\nc", '"\n""\n"', "\ngood"])
def test_no_line_within_a_quoted_cell_is_an_empty_row_or_a_comment(write, odd, quoting, line_end):
    texts = [odd if row in (3, 60, 90) else f"review {row}, fine" for row in range(100)]
    rows = [["text", "label"], *zip(texts, ["up", "down"] * 50), ["", ""]]
    for order in (1, -1):
        file = io.StringIO()
        csv.writer(file, quoting=quoting, lineterminator=line_end).writerows(row[::order] for row in rows)
        samples = load(write(file.getvalue()), options=Options(sequence="text"))
        found = ["".join(samples.schema.alphabet[token] for token in tokens) for tokens in samples.inputs]
        assert found == [" ".join(text.split()) for text in texts]


@pytest.mark.parametrize(("second", "line"), [('5" disk', 4), ('"worse', 2)])
def test_another_stray_quote_hides_no_open_one(write, second, line):
    with pytest.raises(DataError, match=f"line {line}: a quote is left open"):
        read(write(f'a,label,note\n1,p,{second}\n2,q,ok\n3,p,"bad\n4,q,ok\n'), ignore="note")


def test_a_header_may_name_short_peptides_beside_a_number(write):
    assert len(read(write("peptide,2024\nACDK,1\nMKLV,0\nWWYK,1\nMKAV,0\n"))[0]) == 4


def test_a_quoted_separator_makes_no_comments_of_a_single_columns_rows(write):
    assert len(read(write('text\n"good, or fair"\n#blessed\nbad\n'), sequence="text", target=[])[0]) == 3


class TestATestPart:
    def test_is_encoded_as_the_training_part_is(self, write, tmp_path):
        write("town,a,label\nBergen,1,cat\nOslo,2,dog\nOslo,3,fox\nVoss,6,fox\n", "train.csv")
        write("a,town,label\n2,Oslo,dog\n,Voss,fox\n", "test.csv")
        x, y = read(tmp_path, split="test", impute=True, categorical="town")
        assert (x.tolist(), y.tolist()) == ([[0, 1, 0, 2], [0, 0, 1, 3]], [1, 2])

    @pytest.mark.parametrize(
        ("test", "options", "expected"),
        [
            ("a,b,y\n1,2,4\n2,3,3.5\n", {}, [[4], [3.5]]),
            ("a,b\n1,2\n2,3\n", {"target": []}, None),
            ("a,b,note,y\n1,2,u,3\n2,3,u,5\n", {"ignore": "note"}, [3, 5]),
        ],
    )
    def test_needs_only_the_training_parts_inputs(self, write, tmp_path, test, options, expected):
        write("a,b,y\n0.5,,3\n1.5,1,5\n2.5,2,3\n3.5,7,5\n", "train.csv")
        write(test, "test.csv")
        x, y = read(tmp_path, split="test", **options)
        assert (x.tolist(), y if y is None else y.tolist()) == ([[1, 2], [2, 3]], expected)

    def test_keeps_integer_labels_that_the_training_part_lacks(self, write, tmp_path):
        write("a,y\n0.5,3\n1.5,5\n2.5,3\n3.5,5\n", "train.csv")
        write("a,y\n0.5,5\n1.5,9\n", "test.csv")
        assert read(tmp_path, split="test")[1].tolist() == [5, 9]

    @pytest.mark.parametrize(
        ("training", "labels"), [("a,b,label\n1,u,cat\n2,v,dog\n", [1, 1]), ("a,b\n1,u\n2,v\n", [0, 0])]
    )
    def test_with_its_targets_in_a_second_file(self, write, tmp_path, training, labels):
        write(training, "train.csv")
        write("a,b\n3,v\n4,v\n", "test.csv")
        x, y = read(tmp_path, write("label\ndog\ndog\n", "answers.csv"), split="test")
        assert (x.tolist(), y.tolist()) == ([[3, 0, 1], [4, 0, 1]], labels)


def test_like_needs_a_model_that_knows_its_file_and_numbers_only_its_classes(write):
    path, x = write("a,label\n1.5,1\n2.5,2\n3.5,1\n4.5,2\n"), gn.Input(1)
    model = gn.Model(x, gn.Dense(3)(x), loss="cross_entropy")
    with pytest.raises(DataError, match="like= takes a model that `glassnet train` made"):
        read(path, like=model)
    model.metadata = load(path, with_targets=False).schema.to_metadata()
    assert read(path, target="label", like=model)[1].tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize(("word", "again"), [("protein", 0), ("protein", 9), ("dna", 9), ("target", 9), ("digit", 9)])
def test_a_first_rows_class_may_be_a_word_that_also_names_columns(write, word, again):
    rows = [f"0.5,{row}.5,{label}" for row, label in enumerate([word, *["carbohydrate"] * 60, *[word] * again])]
    assert len(read(write("\n".join(rows)))[0]) == len(rows)


@pytest.mark.parametrize("header", ["400.5,401.5,class", "0,1,target"])
def test_a_header_of_numbers_is_told_by_its_target(write, header):
    assert len(read(write("\n".join([header, *ROWS])))[0]) == len(ROWS)


@pytest.mark.parametrize("trained", ["", "colour,size,answer\n"])
@pytest.mark.parametrize("header", ["", "colour,size\n"])
@pytest.mark.parametrize("rows", ["red,small\n", "red,small\nblue,big\nblue,big\n"])
def test_a_later_file_of_words_keeps_its_first_row(write, trained, header, rows):
    schema = load(write(trained + "red,small,no\nblue,big,yes\n" * 3), options=Options(target=["3"])).schema
    assert len(load(write(header + rows), schema=schema).inputs) == rows.count("\n")


def test_later_texts_have_no_header_if_the_training_file_had_none(write):
    schema = load(write("1,good film\n0,bad film\n" * 3), options=Options(sequence="2")).schema
    assert len(load(write("fine\ndull\n"), schema=schema).inputs) == 2
