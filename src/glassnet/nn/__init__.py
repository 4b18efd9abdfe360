"""Named operators, layers, losses and optimisers, each defined by its composition from primitives."""

# Importing these registers every named operator, for Python's own operators and for loading files.
from glassnet.nn import control, indexing, losses, maths, noise, normalisation, recurrent, shapes, windows

__all__ = [
    "control",
    "indexing",
    "losses",
    "maths",
    "noise",
    "normalisation",
    "recurrent",
    "shapes",
    "windows",
]
