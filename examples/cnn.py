"""Classify digits with KANN's network of two convolutions."""

import typer

import glassnet as gn


def main(data: str = "mnist-sample", epochs: int = 6, filters: int = 32) -> None:
    images, labels = gn.read(data)

    x = gn.Input((1, 28, 28))
    h = gn.relu(gn.Conv2d(filters, 3)(x))
    h = gn.relu(gn.Conv2d(filters, 3)(h))
    h = gn.dropout(gn.max_pool2d(h, 2), 0.2)
    h = gn.relu(gn.Dense(128)(gn.flatten(h)))
    model = gn.Model(x, gn.Dense(10)(h), loss="cross_entropy")
    print(model.summary())

    model.fit(images, labels, epochs=epochs, optimizer=gn.Adam(gn.cosine(3e-3)))
    print(f"test accuracy: {model.evaluate(*gn.read(data, split='test'))['accuracy']:.4f}")


if __name__ == "__main__":
    typer.run(main)
