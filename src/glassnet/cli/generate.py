"""`glassnet generate`: sampling a character model, one step at a time."""

import math

import numpy as np

import glassnet as gn
from glassnet.cli.models import schema_of
from glassnet.cli.output import printable
from glassnet.data.tokens import encode_text
from glassnet.errors import GlassnetError
from glassnet.graph.node import FLOAT


def print_sample(model: gn.Model, prefix: str, temperature: float, length: int, seed: int) -> None:
    schema = schema_of(model)
    if schema.task != "text":
        raise GlassnetError("expected a model of text, such as `glassnet train FILE.txt --net gru` makes")
    if math.isnan(temperature):
        raise GlassnetError("expected a temperature of 0 or more, got nan")
    alphabet, step, generator = schema.alphabet, model.stream(), np.random.default_rng(seed)

    def after(token: int) -> np.ndarray:
        one_hot = model.features[0].dtype == FLOAT
        return step(np.eye(1, len(alphabet), token, np.float32) if one_hot else np.array([token]))[0]

    start = next((blank for blank in "\n " if blank in alphabet), alphabet[0])  # where a new word may begin
    for token in encode_text(prefix or start, alphabet, "--prefix").tolist():
        probabilities = after(token)
    print(printable(prefix), end="")
    for _ in range(length):
        # Gumbel's trick: the largest of log p + t * noise is a draw from p ** (1 / t).
        noise = min(temperature, 1e9) * generator.gumbel(size=len(alphabet))
        token = int(np.argmax(np.log(np.maximum(probabilities, 1e-38)) + noise))
        print(printable(alphabet[token]), end="")
        probabilities = after(token)
    print()
