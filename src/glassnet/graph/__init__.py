"""Immutable graphs: nodes, primitives, named operators, reverse mode and the passes over them."""
