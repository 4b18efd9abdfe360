"""Teach a GRU to add 14-bit numbers, lowest bit first, and test it on 40-bit ones."""

import numpy as np
import typer

import glassnet as gn

generator = np.random.default_rng(0)


def sums(count: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The bits of pairs of numbers, as (count, width, 2), and those of their sums, which fit the width."""
    pairs = generator.integers(0, 2 ** (width - 1), (count, 2))
    places = np.arange(width)
    return pairs[:, None] >> places[:, None] & 1, pairs.sum(axis=1, keepdims=True) >> places & 1


def main(samples: int = 30_000, epochs: int = 3) -> None:
    x = gn.Input((None, 2))
    model = gn.Model(x, gn.Dense(2)(gn.GRU(16)(x)), loss="cross_entropy")
    model.fit(*sums(samples, 14), epochs=epochs, optimizer=gn.Adam(gn.cosine(3e-2)))

    pairs, totals = sums(samples // 3, 40)
    print(f"exact on 40 bits: {(model.predict(pairs).argmax(-1) == totals).all(axis=1).mean():.4f}")

    step, a, b = model.stream(), 271_828_182_845, 314_159_265_358
    total = sum(int(step([[a >> place & 1, b >> place & 1]]).argmax()) << place for place in range(40))
    print(f"streamed bit by bit, {a} + {b}: {total}")


if __name__ == "__main__":
    typer.run(main)
