"""Seeded damage to the inputs of the .knd, IDX, layer-list and metadata parsers, under a cap on time and memory.

`python tests/cli/fuzzing.py KIND COUNT` prints how many inputs were taken and refused. Anything but a clear error
ends it with the input's seed.
"""

import gzip
import json
import random
import resource
import signal
import struct
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow

from glassnet.cli import networks, presets
from glassnet.data import Dataset, Options, Schema, load
from glassnet.errors import GlassnetError

MOST_BYTES = 2 * 2**30
MOST_SECONDS = 20  # of processor time, for one input

KND = b"# six rows\n#sample\tf1\tf2\tf3\n" + b"".join(b"s%d\t%d\t-0.%d\t1e-%d\n" % (n, n % 2, n, n) for n in range(6))
PIECES = [b"\t", b"\n", b"\r", b"#", b'"', b"\0", b"\xff", b"\xef\xbb\xbf", b",", b" ", b"nan", b"inf", b"1e999", b"-"]
PIECES += [b"9" * 400, b"\xff" * 4, b"\0" * 4, b"\x7f\xff\xff\xff", b"\x1f\x8b", b">", "٣²".encode(), b"\t" * 50]
LAYERS = "dense:3 7 conv:2 conv:3:2:2 pool avgpool:3 embed:2 dropout:.5 gru:2 bilstm:2 rnn:3 relu linear batchnorm"
LAYERS += " layernorm flatten mean max last dense:65536 conv:65536:65536 pool:65536 gru:65536 conv:2:9:99"
VALUES = [None, 0, -1, 1.5, 2**70, True, "", "text", "a", [], [0], [None], [-1], [10**9], ["a"], ["b", "b"], [[]], {}]
VALUES += [
    {"a": []},
    {"a": 1},
    {"b": "x"},
    {"b": 0.5},
    {"a": float("nan"), "b": "x"},
    {"a": 1e300, "b": "x"},
    "pixels",
    "sequences",
    "labels",
    "numbers",
]


def damaged(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 4, 12])):
        at = chance.randint(0, min(len(content), chance.choice([16, 10_000])))
        piece = chance.choice([*PIECES, chance.randbytes(1), content[chance.randint(0, at) : at]])
        width = chance.choice([0, 0, 1, len(piece), len(piece), 8, chance.choice([0, len(content)])])
        content[at : at + width] = chance.choice([piece, piece, piece, b""])
    return bytes(content)


def write_damaged(path, content, chance):
    pack = chance.choice([bytes] * 4 + [lambda plain: gzip.compress(plain, mtime=0)])
    path.write_bytes(chance.choice([pack(damaged(content, chance))] * 5 + [damaged(pack(content), chance)]))


def check_loaded(folder, *arguments, **options):
    try:
        samples = load(*arguments, **options)
    except GlassnetError as error:
        assert str(folder) in str(error), f"the error names no file: {error}"
        raise
    assert len(samples.inputs) and all(np.isfinite(row).all() for row in samples.inputs)
    assert samples.targets is None or (
        len(samples.targets) == len(samples.inputs) and np.isfinite(samples.targets).all()
    )


def knd(folder, chance):
    files = [folder / "x.knd", folder / "y.knd"]
    for file in files:
        file.write_bytes(KND)
    write_damaged(chance.choice(files), KND, chance)
    check_loaded(folder, *files)


def idx(folder, chance):
    code, size = chance.choice([(8, 1), (9, 1), (11, 2), (12, 4), (13, 4), (14, 8)])
    files = {
        folder / "train-images-idx3-ubyte": struct.pack(">HBB3I", 0, code, 3, 3, 8, 8) + chance.randbytes(192 * size),
        folder / "train-labels-idx1-ubyte": struct.pack(">HBBI", 0, code, 1, 3) + chance.randbytes(3 * size),
    }
    for file, content in files.items():
        file.write_bytes(content)
    write_damaged(*chance.choice(list(files.items())), chance)
    check_loaded(folder, chance.choice([folder, *files]))


def layers(folder, chance):
    text = ",".join(chance.choices(LAYERS.split(), k=chance.choice([1, 1, 2, 3, 5, 300])))
    if chance.random() < 0.4:
        text = damaged(chance.choice([text, *presets.NAMES]).encode(), chance).decode(errors="surrogateescape")
    shape, alphabet = chance.choice([((3,), ""), ((5, 2), ""), ((2, 6, 6), ""), ((None,), "AC"), ((None,), "ab")])
    kind = {"": "numbers", "AC": "sequences", "ab": "text"}[alphabet]
    schema = Schema(kind, shape, alphabet=alphabet, task="text" if kind == "text" else "classes", classes=["0", "1"])
    inputs = np.ones((2, *(size or 9 for size in shape)), np.int32 if alphabet else np.float32)
    model = networks.build(networks.choose(text), Dataset("data", inputs, np.arange(2), schema), seed=0)
    if text in presets.AUTOENCODERS:
        assert model.outputs[0].type == model.features[0].type
    else:
        assert model.outputs[0].shape[-1] == 2 and model.outputs[0].ndim == 2 + (kind == "text"), text


def metadata(folder, chance):
    table = folder / "table.csv"
    table.write_text("a,b,label\n1,x,p\n,y,q\n3,x,p\n")
    schema = Schema(**json.loads(json.dumps(vars(load(table, options=Options(impute=True)).schema))))
    stored = schema.to_metadata()
    for _ in range(chance.randint(1, 3)):
        key = chance.choice(list(vars(Schema())))
        well_typed = [value for value in VALUES if isinstance(value, type(vars(schema)[key]))]
        values = chance.choice([VALUES, *[well_typed or VALUES] * 5])
        (stored if key in ("classes", "alphabet") else stored["data"])[key] = chance.choice(values)
    check_loaded(folder, table, options=Options(impute=True), schema=Schema.from_metadata(stored))


def fuzz(attempt, seeds):
    def too_slow(*_):
        raise RuntimeError("past the cap on time")

    pyarrow.set_cpu_count(1)  # each thread's stack counts towards the cap
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGPROF, too_slow)
    warnings.simplefilter("error")
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            try:
                attempt(Path(folder), random.Random(seed))
                outcomes["taken"] += 1
            except GlassnetError:
                outcomes["refused"] += 1
            except Exception as error:
                error.add_note(f"with the seed {seed}")
                raise
    signal.setitimer(signal.ITIMER_PROF, 0)
    return outcomes


PARSERS = {parser.__name__: parser for parser in (knd, idx, layers, metadata)}

if __name__ == "__main__":
    print(json.dumps(fuzz(PARSERS[sys.argv[1]], range(int(sys.argv[2])))))
