"""Seeded fuzzing of the model readers, under caps on time and memory.

From tests/: python -m formats.fuzz FORMAT COUNT [FIRST_SEED [BACKEND]]. A damaged file must open and run, or be
refused with a one-line error that names it. The exit status is 1 if any did neither.
"""

import json
import math
import random
import resource
import signal
import struct
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from formats.zoo import ZOO, inputs_for, predictions

import glassnet as gn
from glassnet.formats.kann import file as kann_file
from glassnet.formats.onnx.reader import OPERATORS
from glassnet.formats.onnx.writer import export
from glassnet.graph.node import Op, topological
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.sizes import concrete
from glassnet.tensors import read_tensors

HERE = Path(__file__).parent
SECONDS, BYTES = 5, 2**30  # of processor time for each input, and of memory beyond the start
NUMBERS = [-(2**31), -100, -3, -2, -1, 0, 0, 1, 1, 2, 2, 3, 4, 5, 7, 64, 4096, 10**6, 2**31 - 1]
ODD = [None, True, "", "same", "x\n", 0.5, 1e300, math.nan, [], [[]], [1, 1], {}, {"size": [1, 0, [[-9, 1]]]}, 2**70]


def mutate_bytes(content, rng):
    content, place = bytearray(content), rng.randrange(len(content))
    content[place : place + rng.choice([0, 1, 1, 1, 4, len(content)])] = rng.randbytes(rng.choice([0, 1, 1, 1, 4]))
    return bytes(content)


def mutate_native(content, rng):
    tensors, metadata = read_tensors(content)
    description = json.loads(metadata["glassnet"])
    places, pending = [], [description]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            pending += [holder[key]] * isinstance(holder[key], dict | list)
    for holder, key in rng.sample(places, rng.choice([1, 1, 2])):
        other, other_key = rng.choice([place for place in places if place[1] == key])
        alike = json.loads(json.dumps(other[other_key]))
        holder[key] = rng.choice([alike, alike, rng.choice(NUMBERS), rng.choice(ODD)])
        if key == "op":
            holder[key] = rng.choice(sorted(Op.public))
    return safetensors.numpy.save(tensors, {"glassnet": json.dumps(description)})


def mutate_kan(content, rng):
    records, rest = kann_file.parse(content)
    codes = {name: code for code, name in kann_file.OPERATORS.items()}
    for record in rng.sample(records, rng.choice([1, 1, 2, 3])):
        numbers = list(record.parameters or record.shape or [0])
        numbers[rng.randrange(len(numbers))] = rng.choice(NUMBERS)
        operands = [*record.operands, None]
        operands[rng.randrange(len(operands))] = records[rng.randrange(max(record.number, 1))]
        changes = {"role": rng.randrange(16), "flag": rng.randrange(32)}
        if record.operands:
            changes |= {"op": rng.choice(list(codes)), "parameters": numbers, "replaces": rng.choice(records)}
            changes["operands"] = [x for x in operands if x is not None]
        else:
            changes["shape"] = numbers
        setattr(record, *rng.choice(list(changes.items())))
    pieces = [b"KAN\1", struct.pack("<i", len(records))]
    for x in records:
        pieces.append(struct.pack("<iIBi", x.label, x.role, x.flag, len(x.operands)))
        if x.operands:
            numbers = [*(y.number for y in x.operands), x.replaces.number if x.replaces else -1, 4 * len(x.parameters)]
            pieces.append(struct.pack(f"<H{len(numbers) + len(x.parameters)}i", codes[x.op], *numbers, *x.parameters))
        else:
            pieces.append(struct.pack(f"<B{len(x.shape)}i", len(x.shape), *x.shape))
    values = [x.value.tobytes() for kind in ("variable", "constant") for x in records if x.op == kind]
    return b"".join([*pieces, *values, rest, bytes(2048) * (not rest)])


def mutate_onnx(content, rng):
    file = onnx.load_model_from_string(content)
    graph = file.graph
    nodes = [*graph.node, *(inner for node in graph.node for one in node.attribute for inner in one.g.node)]
    names = ["", *(name for node in nodes for name in node.input)]
    tensors = [*graph.initializer, *(one.t for node in nodes for one in node.attribute if one.HasField("t"))]
    for _ in range(rng.choice([1, 1, 2])):
        node, tensor, number = rng.choice(nodes), rng.choice(tensors), rng.choice(NUMBERS)
        match rng.randrange(7):
            case 0:
                node.op_type = rng.choice(OPERATORS)
            case 1 if node.input:
                node.input[rng.randrange(len(node.input))] = rng.choice(names)
            case 2 if node.attribute:
                attribute = rng.choice(node.attribute)
                attribute.i, attribute.f = number, number
                if attribute.ints:
                    attribute.ints[rng.randrange(len(attribute.ints))] = number
            case 3 if tensor.data_type == onnx.TensorProto.INT64 and len(tensor.raw_data) >= 8:
                values = np.frombuffer(tensor.raw_data, np.int64, len(tensor.raw_data) // 8).copy()
                values[rng.randrange(len(values))] = number
                tensor.raw_data = values.tobytes()
            case 4:
                rng.choice(graph.input[0].type.tensor_type.shape.dim).dim_value = number
            case 5:
                node.attribute.extend(rng.choice(nodes).attribute[:1])
                node.input.extend(rng.sample(names, rng.randrange(2)))
            case _:
                tensor.dims[:] = rng.choice([[*tensor.dims][::-1], [*tensor.dims, 1], [number]])
                tensor.data_type = rng.choice([tensor.data_type, tensor.data_type, rng.randrange(30)])
    return file.SerializeToString()


def samples(suffix):
    if suffix == "onnx":
        own = [export(build()).SerializeToString() for build in ZOO.values()]
        return own + [path.read_bytes() for path in sorted(HERE.glob("pytorch/*.onnx"))]
    folder = HERE.parents[2] / "shared/kann/cases" if suffix == "kan" else HERE / "saved"
    return [path.read_bytes() for path in sorted(folder.glob(f"*.{suffix}"))]


def exercise(path, backend):
    try:
        model = gn.load(path, backend, threads=1)
    except gn.FormatError as error:
        assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
        return "refused"
    with Lowering().active():
        nodes = topological([*model.features, *lower(model.predictions)])
    if max(abs(math.prod(concrete(node.shape, 2, 9))) for node in nodes) > 10**5:
        return "opened"
    try:
        outputs = predictions(model, inputs_for(model, rows=2))
    except gn.GlassnetError:
        return "opened"
    # Compiled code trusts the shapes, so the interpreter must find them true.
    assert [y.shape for y in outputs] == [concrete(y.shape, 2, 9) for y in model.predictions]
    return "ran"


def out_of_time(*_):
    raise TimeoutError(f"more than {SECONDS} s")


def main(suffix, count, first=0, backend="numpy"):
    originals, tally = samples(suffix), Counter()
    mutate = {"safetensors": mutate_native, "kan": mutate_kan, "onnx": mutate_onnx}[suffix]
    most = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    signal.signal(signal.SIGPROF, out_of_time)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"fuzzed.{suffix}")
        for seed in range(int(first), int(first) + int(count)):
            rng = random.Random(seed)
            path.write_bytes((mutate_bytes if rng.random() < 0.15 else mutate)(rng.choice(originals), rng))
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            try:
                tally[exercise(path, backend)] += 1
            except Exception:
                tally["failed"] += 1
                print(f"seed {seed}: {traceback.format_exc(-2)}", file=sys.stderr)
            signal.setitimer(signal.ITIMER_PROF, 0)
    print(json.dumps(tally))
    return bool(tally["failed"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
