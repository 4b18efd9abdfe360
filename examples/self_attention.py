"""Train a block of self-attention to reverse a string of digits, and draw where it looks."""

import numpy as np
import typer

import glassnet as gn

LENGTH, WIDTH, HEADS = 12, 32, 2
generator = np.random.default_rng(0)


def attend(x):
    """The mixed values, and the attention as (batch, head, query, key)."""

    def heads():
        return gn.transpose(gn.Dense(WIDTH)(x).reshape(*x.shape[:2], HEADS, -1), (0, 2, 1, 3))

    queries, keys, values = heads(), heads(), heads()
    attention = gn.softmax(queries @ gn.transpose(keys, (0, 1, 3, 2)) / np.sqrt(WIDTH / HEADS))
    return gn.Dense(WIDTH)(gn.transpose(attention @ values, (0, 2, 1, 3)).reshape(x.shape)), attention


def main(samples: int = 10_000, epochs: int = 3, out: str = "attention.html") -> None:
    x = gn.Input(LENGTH, dtype="int32")
    h = gn.Embedding(10, WIDTH)(x) + gn.Param(generator.normal(size=(LENGTH, WIDTH)), name="positions")
    mixed, attention = attend(gn.LayerNorm()(h))
    h = h + mixed
    h = h + gn.Dense(WIDTH)(gn.gelu(gn.Dense(2 * WIDTH)(gn.LayerNorm()(h))))
    model = gn.Model(x, gn.Dense(10)(h), loss="cross_entropy")

    train, test = generator.integers(0, 10, (samples, LENGTH)), generator.integers(0, 10, (1000, LENGTH))
    model.fit(train, train[:, ::-1], epochs=epochs, optimizer=gn.Adam(gn.cosine(1e-2)))
    print(f"reversed exactly: {(model.predict(test).argmax(-1) == test[:, ::-1]).all(axis=1).mean():.4f}")

    maps = gn.Model(x, attention).predict(test[:20])  # any inner node can be an output
    gn.show({f"Head {head}": maps[:, head] for head in range(HEADS)}, frame_label="String").save(out)
    print(f"wrote {out}")


if __name__ == "__main__":
    typer.run(main)
