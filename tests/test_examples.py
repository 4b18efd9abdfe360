"""Each example runs as a script at a small size, and learns."""

import random
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(request, tmp_path, monkeypatch, capsys):
    """Runs the example that the test is named after. Gives its lines, as what stands around the last colon."""
    (script,) = (path for path in EXAMPLES.glob("*.py") if request.node.name.startswith(f"test_{path.stem}"))
    monkeypatch.chdir(tmp_path)

    def run(options=""):
        monkeypatch.setattr(sys, "argv", [str(script), *options.split()])
        with pytest.raises(SystemExit, match=r"^0$"):
            runpy.run_path(str(script), run_name="__main__")
        return dict(line.rpartition(": ")[::2] for line in capsys.readouterr().out.splitlines())

    return run


def test_no_example_is_left_out():
    page = (EXAMPLES.parent / "docs/examples.md").read_text("utf-8")
    for script in EXAMPLES.glob("*.py"):
        assert f"test_{script.stem}" in globals()
        assert script.name in page


def test_mlp(run):
    assert float(run()["test accuracy"]) > 0.9


def test_cnn(run):
    assert float(run("--epochs 2 --filters 8")["test accuracy"]) > 0.9


def test_denoising_autoencoder(run):
    lines = run("--epochs 10")
    assert lines["weight matrices"] == "1"
    assert float(lines["squared error over the mean image's"]) < 0.5
    assert float(lines["the same from damaged digits"]) < 0.5
    assert "Restored" in Path("denoised.html").read_text("utf-8")


def test_variational_autoencoder(run):
    assert float(run("--epochs 3 --out codes.png")["test loss in nats a digit"]) < 190  # the mean image scores 203
    assert min(Image.open("codes.png").size) >= 840


def test_binary_addition(run):
    lines = run("--samples 6000 --epochs 2")
    assert float(lines["exact on 40 bits"]) >= 0.99
    assert int(lines["streamed bit by bit, 271828182845 + 314159265358"]) == 271828182845 + 314159265358


def test_dna_motif(run):
    assert float(run("--samples 2000 --epochs 5")["held-out accuracy"]) >= 0.95


def test_text_generation(run):
    words = ["один ", "одно ", "родина ", "naïve ", "native ", "数える ", "🙂 "]  # some share three letters
    Path("text.txt").write_text("".join(random.Random(0).choices(words, k=8000)), "utf-8")
    lines = run("--file text.txt --prefix nat --temperature 0.3 --length 60 --epochs 6 --width 32")
    assert float(lines["held-out perplexity"]) < float(lines["trigram perplexity"])
    assert lines[""].startswith("native ")
    assert len(lines[""]) == 63
    assert {f"{word} " for word in lines[""].split()[:-1]} <= set(words)


def test_text_generation_on_its_own_text(run):
    lines = run("--length 5 --epochs 3 --width 64")
    assert float(lines["held-out perplexity"]) < float(lines["trigram perplexity"])


def test_own_cell(run):
    assert float(run("--samples 4000 --epochs 3 --length 15")["held-out R2"]) > 0.95


def test_self_attention(run):
    assert float(run("--samples 4000 --epochs 2")["reversed exactly"]) > 0.95
    assert "Head 1" in Path("attention.html").read_text("utf-8")
