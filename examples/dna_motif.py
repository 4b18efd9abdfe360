"""Tell which DNA sequences of unequal length hold a motif, and read the motif back from the weights."""

import numpy as np
import typer

import glassnet as gn

BASES, MOTIF = "ACGT", "TGACGTCATC"
generator = np.random.default_rng(0)


def sequences(count: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Random sequences of 30 to 120 bases. Half hold the motif somewhere, with one base drawn anew."""
    found = [generator.integers(0, 4, length) for length in generator.integers(30, 121, count)]
    labels = generator.permutation(count) % 2
    for row in np.flatnonzero(labels):
        start = generator.integers(len(found[row]) - len(MOTIF) + 1)
        found[row][start : start + len(MOTIF)] = [BASES.index(base) for base in MOTIF]
        found[row][start + generator.integers(len(MOTIF))] = generator.integers(4)
    return found, labels


def main(samples: int = 10_000, epochs: int = 10) -> None:
    x = gn.Input((None,), dtype="int32")
    matches = gn.relu(gn.Conv1d(16, 12, padding="same", name="scanner")(gn.one_hot(x, 4)))
    model = gn.Model(x, gn.Dense(1, name="head")(gn.max(matches, axis=1)), loss="binary_cross_entropy")
    model.fit(*sequences(samples), epochs=epochs, optimizer=gn.Adam(gn.cosine(2e-2)))

    scores = model.evaluate(*sequences(samples // 4))
    print(f"held-out accuracy: {scores['accuracy']:.4f}")
    print(f"AUROC: {scores['auroc']:.4f}")
    strongest = model.params["scanner.weight"][model.params["head.weight"].argmax()]
    print(f"planted {MOTIF}; the strongest filter prefers {''.join(BASES[i] for i in strongest.argmax(axis=0))}")


if __name__ == "__main__":
    typer.run(main)
