"""Writes .kan files."""

import struct

import numpy as np

CODES = {"add": 1, "mul": 2, "cmul": 3, "ce_bin_neg": 4, "square": 5, "sigm": 6, "tanh": 7, "avg": 10, "select": 12}
CODES |= {"ce_multi": 13, "softmax": 14, "dropout": 15, "slice": 20, "max": 21, "ce_bin": 22, "sample_normal": 24}
CODES |= {"reduce_sum": 25, "reduce_mean": 26, "avg1d": 28, "mse": 29, "reshape": 30, "concat": 31, "reverse": 36}
INPUT, OUTPUT, TRUTH, COST = 1, 2, 4, 8
POOL, SAME_DRAWS = 4, 16


class Kan:
    """Each method adds a node, and gives its number."""

    def __init__(self):
        self.nodes, self.variables, self.constants = [], [], []

    def add(self, role, flag, rest):
        self.nodes.append(struct.pack("<iIB", 0, role, flag) + rest)
        return len(self.nodes) - 1

    def leaf(self, shape, role=0, flag=0):
        return self.add(role, flag, struct.pack(f"<iB{len(shape)}i", 0, len(shape), *shape))

    def feed(self, *shape, role=INPUT):
        return self.leaf((1, *shape), role)

    def variable(self, value):
        self.variables.append(np.asarray(value, "<f4"))
        return self.leaf(np.shape(value), flag=1)

    def constant(self, value):
        self.constants.append(np.asarray(value, "<f4"))
        return self.leaf(np.shape(value), flag=2)

    def op(self, name, *operands, numbers=(), role=0, flag=0, pre=-1):
        layout = f"<iH{len(operands)}iii{len(numbers)}i"
        rest = struct.pack(layout, len(operands), CODES[name], *operands, pre, 4 * len(numbers), *numbers)
        return self.add(role, flag, rest)

    def __bytes__(self):
        values = [array.tobytes() for array in self.variables + self.constants]
        return b"".join([b"KAN\1", struct.pack("<i", len(self.nodes)), *self.nodes, *values])
