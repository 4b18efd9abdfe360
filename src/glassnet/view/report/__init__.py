"""`inspect`: one page that shows the inside of a model."""

import os
from pathlib import Path
from typing import Any

from glassnet.errors import GlassnetError
from glassnet.files import write_atomically
from glassnet.nn.define import whole
from glassnet.training.model import Model
from glassnet.view import page
from glassnet.view.report.data import Data
from glassnet.view.report.health import diagnose
from glassnet.view.report.layers import layers_spec
from glassnet.view.report.pad import pad_spec
from glassnet.view.report.probe import Probe
from glassnet.view.report.stages import find_stages
from glassnet.view.report.timeline import timeline_spec
from glassnet.view.report.verdicts import Verdicts
from glassnet.view.report.weights import weights_spec
from glassnet.view.report.words import samples_in_words

MOST_SAMPLES = 1000


class Report:
    """What `inspect` returns. A notebook displays it, and `findings` lists what looks wrong, in words."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self._spec = spec
        self.findings: list[str] = spec["findings"]

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one offline `.html` file."""
        path = Path(path)
        if path.suffix.lower() not in (".html", ".htm"):
            raise GlassnetError(f"A report is saved as .html, not as {path.name!r}.")
        write_atomically(path, page.document("report", self._spec["title"], self._spec | {"standalone": True}))
        return path

    def _repr_html_(self) -> str:
        return page.fragment("report", self._spec)

    def __repr__(self) -> str:
        return f"<Report: {', '.join(self._spec['facts'])}>"


def inspect(
    model: Model,
    x: Any = None,
    y: Any = None,
    *,
    samples: int = 30,
    title: str = "Inside the network",
    pad: bool = True,
) -> Report:
    """Score all the rows, and show `samples` of them at every stage: the first ones, and the worst."""
    if whole(samples, "samples") > MOST_SAMPLES:
        raise GlassnetError(f"A report shows up to {MOST_SAMPLES:,} samples in depth, not {samples:,}.")
    stages = find_stages(model)
    data = Data.of(model, x, y)
    verdicts = Verdicts(model, data, min(samples, data.room_for(stages)))
    batch = data.samples.take(verdicts.rows)
    seen = Probe(model, stages, data, saliency=True).run(batch)

    weights = sum(value.size for value in model.params.values())
    return Report(
        {
            "title": str(title),
            "facts": [f"{weights:,} weights", *verdicts.facts()],
            "findings": diagnose(model, stages if data.given else [], seen, verdicts.rows),
            **layers_spec(model, stages, data, batch, seen),
            **verdicts.spec(seen),
            "words": samples_in_words(model, seen),
            **weights_spec(model.params, seen.gradients),
            "pad": pad_spec(model, stages, data, seen) if pad else None,
            "timeline": timeline_spec(model, stages, data, int(verdicts.rows[0])),
        }
    )
