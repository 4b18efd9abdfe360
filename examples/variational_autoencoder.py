"""Learn a two-dimensional code for digits, and draw what each point of a grid of codes decodes to."""

from statistics import NormalDist

import typer

import glassnet as gn

SIDE = 15  # digits along each edge of the picture


def main(data: str = "mnist-sample", epochs: int = 30, out: str = "codes.html") -> None:
    x = gn.Input((1, 28, 28))
    h = gn.relu(gn.Dense(256)(gn.flatten(x)))
    mean, log_std = gn.Dense(2)(h), gn.Dense(2)(h)

    hidden, pixels = gn.Dense(256), gn.Dense(784)

    def decode(code):
        return gn.reshape(pixels(gn.relu(hidden(code))), x.shape)

    logits = decode(mean + gn.sample_normal(gn.exp(log_std)))
    mismatch = 784 * gn.binary_cross_entropy(logits, x)
    divergence = gn.mean(gn.sum(mean**2 + gn.exp(2 * log_std) - 2 * log_std - 1, axis=1)) / 2  # from N(0, 1)
    model = gn.Model(x, mean, loss=[mismatch, divergence])

    model.fit(gn.read(data)[0], epochs=epochs, optimizer=gn.Adam(gn.cosine(3e-3)))
    print(f"test loss in nats a digit: {model.evaluate(gn.read(data, split='test')[0])['loss']:.1f}")

    code = gn.Input(2)
    decoder = gn.Model(code, gn.sigmoid(decode(code)))  # the same layers, and so the same weights
    ticks = [NormalDist().inv_cdf((i + 0.5) / SIDE) for i in range(SIDE)]
    digits = decoder.predict([(across, down) for down in ticks for across in ticks])
    gn.show(digits[:, 0], frame_axis=None, columns=SIDE, size=900).save(out)
    print(f"wrote {out}")


if __name__ == "__main__":
    typer.run(main)
