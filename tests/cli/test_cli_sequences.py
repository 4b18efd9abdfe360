"""Sequences and text through the command."""

from pathlib import Path

import numpy as np
import pytest

VERSE = "one two three four\n"


@pytest.fixture
def sites(glassnet):
    """Sequences of mixed lengths, every other one of which holds GGGG."""
    generator = np.random.default_rng(0)
    sequences = ["".join(generator.choice(list("ACTN"), generator.integers(8, 16))) for _ in range(80)]
    sequences = [s[:4] + "GGGG" * (row % 2) + s[4:] for row, s in enumerate(sequences)]
    Path("sites.fa").write_text(
        "".join(f">s{row} {['plain', 'site'][row % 2]}\n{s}\n" for row, s in enumerate(sequences))
    )


@pytest.mark.parametrize("net", ["cnn", "embed:4,bigru:8,mean"])
def test_sequences_of_any_length_from_fasta_and_from_a_column(call, sites, write_csv, net):
    call(f"train sites.fa --net {net} --epochs 12 --rate 0.03 -o m.safetensors")
    write_csv("new.csv", id=["a", "b"], dna=["acnnggggtacatt", "CATTACATN"])
    assert call("predict m.safetensors new.csv").rows == [
        {"name": "a", "prediction": "site"},
        {"name": "b", "prediction": "plain"},
    ]


def test_a_convolution_reads_a_row_of_numbers_as_a_signal(call, write_csv):
    """A spike or a dip, which in the test file stands where none did in training."""
    for name, places in ("early.csv", (2, 12)), ("late.csv", (18, 28)):
        generator, labels = np.random.default_rng(0), np.arange(100) % 2
        signals = generator.normal(500, 1, (100, 30))
        signals[np.arange(100), generator.integers(*places, 100)] += 100 * labels - 50
        write_csv(name, **{f"t{step}": signals[:, step] for step in range(30)}, label=labels)
    line = "train early.csv --net cnn --test late.csv --epochs 10 --rate 0.03 --json -o m.safetensors"
    assert call(line).json["accuracy"] == 1


def test_a_column_of_texts_is_classified(call, refused, write_csv):
    write_csv("notes.csv", note=[f"Day {n}, {['ça va!', 'no good'][n % 2]}" for n in range(60)], label=["+", "-"] * 30)
    assert "if 'note' holds texts to learn from, name it in --sequence" in refused("train notes.csv -o m.safetensors")
    call("train notes.csv --sequence note --epochs 10 --rate 0.03 -o m.safetensors")
    write_csv("new.csv", note=["NO  GOOD ☹", "Day 7, ça va!"])
    assert call("predict m.safetensors new.csv").column() == ["'-", "'+"]


def test_a_character_model_continues_its_text(glassnet, call, refused):
    Path("verse.txt").write_text(VERSE * 110)
    call("train verse.txt --net gru --epochs 25 --rate 0.01 -o m.safetensors")
    greedy = glassnet("generate m.safetensors --temperature 0 --length 31 --prefix", "one two").out
    assert greedy == VERSE * 2 + "\n"

    hot = [call(f"generate m.safetensors --temperature 9 --length 60 --seed {seed}").out for seed in (1, 1, 2)]
    assert hot[0] == hot[1] != hot[2] and len(hot[0]) == 61 and set(hot[0]) <= set(VERSE) and "three" not in hot[0]
    assert call("evaluate m.safetensors verse.txt --json").json["perplexity"] < 1.3
    assert "alphabet has no 'z'" in refused("generate m.safetensors --prefix zero")
    assert "glassnet generate" in refused("predict m.safetensors verse.txt")


def test_a_convolution_on_text_cannot_see_its_answer(call, refused):
    Path("noise.txt").write_text("".join(np.random.default_rng(0).choice(list("abcd"), 3000)))
    scores = call("train noise.txt --task text --net conv:8:3 --epochs 10 --rate 0.05 --json -o m.safetensors").json
    assert scores["accuracy"] < 0.4
    assert "give --task text" in refused("train noise.txt -o m.safetensors")
    assert "from the earlier ones" in refused("train noise.txt --net bigru:8 -o m.safetensors")
