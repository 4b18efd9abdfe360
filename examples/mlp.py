"""Classify digits with one hidden layer, binary cross-entropy, RMSprop and early stopping."""

import typer

import glassnet as gn


def main(data: str = "mnist-sample", epochs: int = 50) -> None:
    images, labels = gn.read(data)

    x = gn.Input((1, 28, 28))
    h = gn.relu(gn.Dense(128)(gn.flatten(x)))
    model = gn.Model(x, gn.Dense(10)(h), loss="binary_cross_entropy")  # each class is its own yes or no

    history = model.fit(images, labels, epochs=epochs, optimizer=gn.RMSprop(2e-3, 0.9), validation=0.1, patience=5)
    print(f"kept epoch {history.best_epoch + 1} of {len(history['loss'])}")
    print(f"test accuracy: {model.evaluate(*gn.read(data, split='test'))['accuracy']:.4f}")


if __name__ == "__main__":
    typer.run(main)
