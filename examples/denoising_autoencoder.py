"""Restore damaged digits with an autoencoder whose two halves share one weight matrix."""

import numpy as np
import typer

import glassnet as gn


def main(data: str = "mnist-sample", epochs: int = 20, noise: float = 0.3, out: str = "denoised.html") -> None:
    images, test = gn.read(data)[0], gn.read(data, split="test")[0]

    x = gn.Input((1, 28, 28))
    encoder = gn.Dense(64, name="encoder")
    code = gn.tanh(encoder(gn.dropout(gn.flatten(x), noise)))
    logits = gn.reshape(code @ encoder.weight + gn.Param(np.zeros(784), name="decoder_bias"), x.shape)
    model = gn.Model(x, gn.sigmoid(logits), loss=gn.binary_cross_entropy(logits, x))  # the input is the target

    model.fit(images, epochs=epochs, optimizer=gn.Adam(gn.cosine(1e-2)))

    damaged = gn.dropout(test, noise, training=True)
    restored = model.predict(damaged)
    baseline = np.mean((test - images.mean(axis=0)) ** 2)
    print(f"weight matrices: {sum(weight.ndim == 2 for weight in model.params.values())}")
    print(f"squared error over the mean image's: {np.mean((test - model.predict(test)) ** 2) / baseline:.3f}")
    print(f"the same from damaged digits: {np.mean((test - restored) ** 2) / baseline:.3f}")
    gn.show({"Digit": test[:50], "Damaged": damaged[:50], "Restored": restored[:50]}, frame_label="Digit").save(out)
    print(f"wrote {out}")


if __name__ == "__main__":
    typer.run(main)
