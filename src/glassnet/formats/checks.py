"""What every reader demands of a stranger's file: limits on its graph, and errors that name it."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from glassnet.errors import FormatError, GlassnetError
from glassnet.graph.node import Node
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.program import everything
from glassnet.graph.sizes import Shape, Size
from glassnet.graph.structure import assemble
from glassnet.training.model import Model

MOST_NODES = 100_000
MOST_ELEMENTS = 2**28  # in one sample of any node
MOST_AXES = 16
MOST_FREE_SIZES = 4  # attention has three: batch, time and time
MOST_NESTING = 4  # loops within loops

# What building a graph from ill-formed values can raise.
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, AssertionError, ArithmeticError, RecursionError)


@contextmanager
def blaming(culprit: str | os.PathLike[str]) -> Iterator[None]:
    """Whatever goes wrong in this block is a one-line error about a file, or a part of one."""
    try:
        yield
    except DAMAGE as error:
        cause = str(error) if isinstance(error, GlassnetError) else f"it is damaged ({type(error).__name__}: {error})"
        printable = "".join(letter if letter.isprintable() else " " for letter in f"{culprit}: {cause[:2000]}")
        raise FormatError(printable) from None


def check_count(nodes: int) -> None:
    if nodes > MOST_NODES:
        raise FormatError(f"its graph has more than {MOST_NODES:,} nodes, which is the limit")


def check_nesting(depth: int) -> None:
    if depth > MOST_NESTING:
        raise FormatError(f"its loops lie more than {MOST_NESTING} deep in one another, which is the limit")


def check_shape(shape: Shape) -> None:
    sizes = [dim.scale if isinstance(dim, Size) else dim for dim in shape]
    if len(sizes) > MOST_AXES or not all(type(size) is int and size > 0 for size in sizes):
        raise FormatError(f"expected at most {MOST_AXES} positive sizes, got the shape {shape}")
    if sum(dim.batches + len(dim.lengths) for dim in shape if isinstance(dim, Size)) > MOST_FREE_SIZES:
        raise FormatError(f"a value has the shape {shape}, and the limit is {MOST_FREE_SIZES} factors of batch or time")
    if math.prod(sizes) > MOST_ELEMENTS:
        raise FormatError(f"a value has the shape {shape}, and the limit is {MOST_ELEMENTS:,} elements")


def check_metadata(metadata: Any) -> None:
    """Its entries are the user's own, so whatever uses one must check it."""
    if not isinstance(metadata, dict):
        raise FormatError(f"expected the model's metadata to be a dict, got {type(metadata).__name__}")


def checked(model: Model, metadata: Any) -> Model:
    """The model with its metadata, once it is known to lower for training as it does for prediction."""
    check_metadata(metadata)
    with Lowering(training=True).active():
        lowered = lower([*model.outputs, *(cost for cost in model.losses if isinstance(cost, Node))])
    for node in everything(lowered):
        if node.op is assemble:  # an operator's own padding can be far larger than its result
            check_shape(node.shape)
    model.metadata = metadata
    return model
