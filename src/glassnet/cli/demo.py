"""`glassnet demo`: the digit network on the bundled sample, with its report."""

from pathlib import Path
from typing import Any

import numpy as np

import glassnet as gn
from glassnet.cli import networks
from glassnet.cli.output import check_writable, note
from glassnet.cli.report import write_report
from glassnet.cli.scores import score
from glassnet.data import Options, load

# So few digits go further if each is also seen a little off centre.
SHIFTS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]


def run_demo(folder: Path, seed: int, threads: int | None) -> dict[str, Any]:
    folder.mkdir(parents=True, exist_ok=True)
    model_file, report_file = folder / "digits.safetensors", folder / "digits.html"
    check_writable(model_file, [".safetensors"])
    samples = load("mnist-sample")
    test = load("mnist-sample", options=Options("test"), schema=samples.schema)
    model = networks.build("digits", samples, seed).use(threads=threads)

    note(f"training on {len(samples.inputs):,} digits, each at {len(SHIFTS)} positions")
    images = np.concatenate([np.roll(samples.inputs, shift, (2, 3)) for shift in SHIFTS])
    labels = np.tile(np.asarray(samples.targets), len(SHIFTS))
    model.fit(images, labels, optimizer=gn.Adam(gn.cosine(8e-3, warmup=20)), record=True)
    model.save(model_file)
    write_report(model, test, report_file)
    note(f"wrote {model_file}, and {report_file} to open in a browser\non {len(test.inputs):,} other digits:")
    return score(model, test)
