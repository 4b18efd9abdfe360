"""Sequences and text as positions in an alphabet."""

import numpy as np
import pytest

from glassnet.data import Options, load, read
from glassnet.errors import DataError

SEQUENCES = {
    "a.fa": ">one site\nACGT\nnacg\n\n>two other\nuuRa\n>three site\nA\n",
    "a.txt": "\ufeff>one old label=site\r\nACGTNACG\r\n>two|label=other\r\nTTNA\r\n>three site\r\nA",
    "a.csv": "id,reading,kind\none,ACGTnacg,site\ntwo,TTNA,other\nthree,A,site\n",
    "a.tsv": "site\tACGTNACG\nother\tTTNA\nsite\tA\n",
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_sequences_of_any_length(tmp_path, name):
    (tmp_path / name).write_bytes(SEQUENCES[name].encode())
    x, y = read(tmp_path / name)
    assert [sequence.tolist() for sequence in x] == [[0, 1, 2, 3, 4, 0, 1, 2], [3, 3, 4, 0], [0]]
    assert y.tolist() == [1, 0, 1]


def test_proteins_learn_their_alphabet_and_later_letters_become_x(tmp_path):
    (tmp_path / "a.fa").write_text(">a\nMKL\n>b\nLLE\n")
    (tmp_path / "b.fa").write_text(">c\nMW\n")
    samples = load(tmp_path / "a.fa")
    assert (samples.schema.alphabet, samples.inputs.tolist()) == ("EKLMX", [[3, 1, 2], [2, 2, 0]])
    assert (samples.row_names, samples.targets) == (["a", "b"], None)
    assert load(tmp_path / "b.fa", schema=samples.schema).inputs.tolist() == [[3, 4]]


def test_texts_keep_their_punctuation_and_later_characters_share_the_last_number(tmp_path):
    (tmp_path / "a.csv").write_text('note,label\n"Be,  be",x\nb2,y\n')
    (tmp_path / "b.csv").write_text("note\nBz!\n")
    samples = load(tmp_path / "a.csv", options=Options(sequence="note"))
    assert samples.schema.alphabet == " ,2be\ufffd"
    assert [text.tolist() for text in samples.inputs] == [[3, 4, 1, 0, 3, 4], [3, 2]]
    assert load(tmp_path / "b.csv", schema=samples.schema).inputs.tolist() == [[3, 5, 5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (">a x\nACGT\n>b y\n>c x\nAC\n", "line 3.*the sequence is missing"),
        (">a x\nACGTACGTACGT\n>b y\nAC7T\n", "line 3.*got '7'"),
        (">a x\nACGT\n>b\nACGT\n", "line 3.*the target is missing"),
        ("ACGT\n>a\nACGT\n", "line 1: expected a title"),
    ],
)
def test_damaged_fasta(tmp_path, content, message):
    (tmp_path / "a.fasta").write_text(content)
    with pytest.raises(DataError, match=message):
        read(tmp_path / "a.fasta")


def test_text_windows_cover_every_character_and_aim_at_the_next(tmp_path):
    text = "A naïve line of text.\n" * 7
    (tmp_path / "a.txt").write_bytes(text.replace("\n", "\r\n").encode())
    samples = load(tmp_path / "a.txt", options=Options(task="text"))
    x, y = (
        ["".join(row) for row in np.array(list(samples.schema.alphabet))[part]]
        for part in (samples.inputs, samples.targets)
    )
    assert x == [text[:64], text[64:128], text[-65:-1]]
    assert y == [text[1:65], text[65:129], text[-64:]]
