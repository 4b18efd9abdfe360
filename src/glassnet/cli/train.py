"""`glassnet train`: pair the data with a network, choose the settings left open, train and save."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import glassnet as gn
from glassnet.cli import networks, presets
from glassnet.cli.models import describe, with_loss
from glassnet.cli.options import Training
from glassnet.cli.origin import Origin, find_origin
from glassnet.cli.output import note
from glassnet.cli.processes import Processes
from glassnet.cli.reading import check_targets, read_and_remember, read_for
from glassnet.cli.report import write_report
from glassnet.cli.scores import score
from glassnet.data import Dataset, Options, load
from glassnet.data.readers import has_parts
from glassnet.data.source import format_suffix
from glassnet.data.table import listing
from glassnet.errors import DataError, GlassnetError
from glassnet.nn.optimizers import Optimizer

FEW_ROWS = 1000
LEAST_STEPS = 1500  # the default number of epochs, from 5 to 100, is the fewest that reach this


@dataclass
class Job:
    model: gn.Model
    samples: Dataset
    test: Dataset | None


def prepare(
    net: str | None,
    weights: Path | None,
    data: tuple[str, str | None],
    test: tuple[str | None, str | None],
    options: Options,
    seed: int,
) -> Job:
    """`data` and `test` are each a source and a file of targets. Both are read now, so that neither fails late."""
    if test[1] and not test[0]:
        raise GlassnetError("--test-targets holds the targets of --test, which is missing")
    try:
        network = networks.choose(net)
    except GlassnetError as error:
        raise type(error)(f"--net: {error}") from None
    origin = find_origin(weights)
    if isinstance(network, gn.Model):
        if origin:
            origin.check_suits(network)
            if "data" not in network.metadata:
                network.metadata |= origin.schema.to_metadata()
        samples = read_and_remember(network, *data, options)
        model = with_loss(network, samples.schema.task)
    else:
        samples = _read_new(network, origin, *data, options)
        model = networks.build(network, samples, seed, origin.scaling_for(samples.schema) if origin else None)
    if weights:
        model.load_weights(weights)
    return Job(model, samples, _read_test(model, test[0], test[1], options, samples) if test[0] else None)


def _read_test(model: gn.Model, source: str, targets: str | None, options: Options, training: Dataset) -> Dataset:
    """A plain table plainly has no test part. Of a folder or a .npz, a user may believe that it has."""
    test, path = read_for(model, source, targets, replace(options, split="test")), Path(source).expanduser()
    may_have_parts = path.is_dir() or format_suffix(path) == ".npz"
    if may_have_parts and Path(test.source).resolve() == Path(training.source).resolve() and not has_parts(path):
        raise DataError(
            f"--test: {source} has no test part, so its scores would be those of the training rows; "
            "give other data, or hold rows back with --validation"
        )
    return test


def _read_new(
    network: networks.Recipe, origin: Origin | None, source: str, targets: str | None, options: Options
) -> Dataset:
    is_table = targets or options.target or options.sequence or options.task
    may_be_text = format_suffix(Path(source)) == ".txt" and Path(source).is_file() and not is_table
    supervised = network not in presets.AUTOENCODERS
    options = replace(options, target_optional=not supervised)
    if origin:
        samples = origin.read(source, targets, options, supervised)
    elif may_be_text and networks.is_recurrent(network):
        samples = load(source, options=replace(options, task="text"))
    else:
        try:
            samples = load(source, targets, options, with_targets=supervised)
        except DataError as error:
            raise DataError(f"{error}. For running text, give --task text") if may_be_text else error from None
    if supervised:
        check_targets(samples)
    return samples


def train_and_save(
    job: Job, training: Training, processes: Processes, output: Path, report: Path | None
) -> dict[str, Any]:
    """Returns the scores on the test data, or without any the kept epoch's."""
    model, samples = job.model, job.samples
    rows = len(samples.inputs)
    batch_size = training.batch_size or (16 if rows < FEW_ROWS else 64)
    epochs = training.epochs or min(max(math.ceil(LEAST_STEPS / math.ceil(rows / batch_size)), 5), 100)
    validation = 0.1 if training.patience and training.validation is None else training.validation or None
    processes.note(f"{samples.source}: {rows:,} samples")
    for line in describe(samples.schema) + [f"left out: {listing(samples.unused)}"] * bool(samples.unused):
        processes.note(line)

    started, steps = time.perf_counter(), model.steps
    try:
        with _freezing(model, training.freeze):
            if frozen := sorted(model.frozen.difference(model.statistics)):
                processes.note(f"frozen: {listing(frozen)}")
            history = model.fit(
                samples.inputs,
                samples.targets,
                epochs=epochs,
                batch_size=batch_size,
                optimizer=_optimizer(training),
                validation=validation,
                patience=training.patience,
                record=bool(report),
                comm=processes.comm,
                verbose=processes.speaks,
                checkpoint=training.checkpoint,
                resume=training.resume,
            )
    except KeyboardInterrupt:
        if processes.leads and training.checkpoint:
            note("interrupted; to go on, repeat the command with --resume")
        elif processes.leads and model.steps > steps:
            _keep_unfinished(model, output)
        processes.leave_together()
        raise
    except GlassnetError:  # `fit` raises it on every rank, and one may say it
        if processes.leads:
            raise
        return {}
    seconds = time.perf_counter() - started
    if not processes.leads:
        return {}
    model.save(output)
    processes.note(f"wrote {output} after {seconds:.1f} s of training")
    if report:
        write_report(model, job.test or samples, report)
        processes.note(f"wrote {report}")
    kept = history.best_epoch if training.patience else None
    scores = {key: values[-1 if kept is None else kept] for key, values in history.items()}
    if job.test:
        scores = score(model, job.test) | {f"train_{key}".replace("train_val", "val"): v for key, v in scores.items()}
    elif samples.schema.task == "numbers":  # the loss is on standardised targets, which tells a user little
        scores = score(model, samples) | scores
    return scores | {"epochs": len(history["loss"])}


@contextmanager
def _freezing(model: gn.Model, layers: Sequence[str]) -> Iterator[None]:
    """--freeze is for this run. Saved with the model, it would hold in every later one."""
    before = set(model.frozen)
    if layers:
        model.freeze(*layers)
    try:
        yield
    finally:
        model.frozen = before


def _optimizer(training: Training) -> Optimizer:
    peak = (0.05 if training.optimizer == "sgd" else 0.003) if training.rate is None else training.rate
    rate = gn.cosine(peak) if training.schedule == "cosine" else peak
    settings: dict[str, Any] = {"weight_decay": training.weight_decay, "clip_norm": training.clip_norm}
    if training.optimizer == "sgd":
        return gn.SGD(rate, momentum=0.9, **settings)
    return (gn.Adam if training.optimizer == "adam" else gn.RMSprop)(rate, **settings)


def _keep_unfinished(model: gn.Model, output: Path) -> None:
    """Beside the output, which may hold a finished model."""
    path = output.with_suffix(".interrupted.safetensors")
    model.save(path)
    note(f"interrupted: wrote {path}; go on with --net {path}")
