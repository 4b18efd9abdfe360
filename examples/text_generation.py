"""Model a text character by character, compare with a trigram model, and write more of it."""

from collections import Counter
from pathlib import Path
from pydoc_data.topics import topics
from typing import Annotated

import numpy as np
import typer

import glassnet as gn

RUN = 256  # characters in a training sequence; the gradient flows through a window of 64 at a time


def runs(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sequences, and the same one character later. Both are views of the text."""
    end = (len(tokens) - 1) // RUN * RUN
    return tokens[:end].reshape(-1, RUN), tokens[1 : end + 1].reshape(-1, RUN)


def trigram_perplexity(train: str, test: str, alphabet_size: int) -> float:
    """With Witten-Bell smoothing: a context trusts the shorter one by the variety of what has followed it."""
    counts = Counter(train[i : i + n] for n in (1, 2, 3) for i in range(len(train) - n + 1))
    totals, variety = Counter(), Counter(gram[:-1] for gram in counts)
    for gram, count in counts.items():
        totals[gram[:-1]] += count

    def probability(gram: str) -> float:
        shorter, context = probability(gram[1:]) if gram[1:] else 1 / alphabet_size, gram[:-1]
        if not totals[context]:
            return shorter
        return (counts[gram] + variety[context] * shorter) / (totals[context] + variety[context])

    return np.exp(-np.mean([np.log(probability(test[max(i - 2, 0) : i + 1])) for i in range(1, len(test))]))


def generate(model: gn.Model, alphabet: str, prefix: str, temperature: float, length: int) -> str:
    step, generator, text = model.stream(), np.random.default_rng(0), prefix
    for place in range(len(prefix) + length - 1):
        probabilities = step([alphabet.index(text[place])])[0].astype(float)
        if place == len(text) - 1:
            weights = (probabilities / probabilities.max()) ** (1 / temperature)
            text += alphabet[generator.choice(len(alphabet), p=weights / weights.sum())]
    return text


def main(
    file: Annotated[Path | None, typer.Option(exists=True, help="UTF-8 text; by default, Python's help topics")] = None,
    prefix: str = "The ",
    temperature: Annotated[float, typer.Option(min=0.01)] = 0.6,
    length: int = 400,
    epochs: int = 12,
    width: int = 128,
) -> None:
    # Python's topics quote each other, and a repeated paragraph would reward learning by heart.
    text = file.read_text("utf-8") if file else "\n\n".join(dict.fromkeys("\n\n".join(topics.values()).split("\n\n")))
    if len(text) < 11 * RUN or not prefix:
        raise typer.BadParameter(f"expected a text of {11 * RUN} characters or more, and a prefix of one or more")
    alphabet = "".join(sorted(set(text + prefix)))
    tokens = np.fromiter(map({letter: i for i, letter in enumerate(alphabet)}.get, text), np.int32)
    cut = len(text) * 9 // 10

    x = gn.Input((None,), dtype="int32")
    h = gn.GRU(width)(gn.Embedding(len(alphabet), 32)(x))
    model = gn.Model(x, gn.Dense(len(alphabet))(gn.dropout(h, 0.1)), loss="cross_entropy")
    optimizer = gn.Adam(gn.cosine(1e-2), clip_norm=1)
    model.fit(*runs(tokens[:cut]), epochs=epochs, batch_size=32, window=64, optimizer=optimizer)

    held_out = tokens[None, cut:]
    print(f"held-out perplexity: {np.exp(model.evaluate(held_out[:, :-1], held_out[:, 1:])['loss']):.2f}")
    print(f"trigram perplexity: {trigram_perplexity(text[:cut], text[cut:], len(alphabet)):.2f}")
    print(generate(model, alphabet, prefix, temperature, length))


if __name__ == "__main__":
    typer.run(main)
