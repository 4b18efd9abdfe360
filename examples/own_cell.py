"""Write a recurrent cell with `scan`, and train it to add the two marked values of a long sequence."""

import numpy as np
import typer

import glassnet as gn

generator = np.random.default_rng(0)


def minimal_gated_unit(xs, n: int):
    """The last state of a cell in which one gate both forgets the old state and admits the new."""
    gate, candidate = gn.Dense(n), gn.Dense(n)

    def step(h, x):
        f = gn.sigmoid(gate(gn.concatenate([h, x], axis=1)) - 2)  # nearly shut at first, so that memories last
        new = gn.tanh(candidate(gn.concatenate([f * h, x], axis=1)))
        return h + f * (new - h), None

    return gn.scan(step, np.zeros((1, n)), xs)[0]


def problems(count: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    values = generator.uniform(-1, 1, (count, length))
    marks = generator.permuted(np.tile(np.arange(length) < 2, (count, 1)), axis=1)
    return np.stack([values, marks], axis=-1), (values * marks).sum(axis=1)


def main(samples: int = 20_000, epochs: int = 5, length: int = 50) -> None:
    x = gn.Input((None, 2))
    model = gn.Model(x, gn.Dense(1)(minimal_gated_unit(x, 16)), loss="mse")
    model.fit(*problems(samples, length), epochs=epochs, optimizer=gn.Adam(gn.cosine(3e-2), clip_norm=1))
    print(f"held-out R2: {model.evaluate(*problems(2000, length))['r2']:.4f}")


if __name__ == "__main__":
    typer.run(main)
