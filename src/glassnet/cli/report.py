"""The offline report of a model on some samples."""

from pathlib import Path

import glassnet as gn
from glassnet.cli.models import with_loss
from glassnet.data import Dataset


def write_report(model: gn.Model, samples: Dataset | None, path: Path) -> None:
    data = (samples.inputs, samples.targets) if samples else ()
    if samples and samples.targets is not None:
        model = with_loss(model, samples.schema.task)
    model.inspect(*data).save(path)
