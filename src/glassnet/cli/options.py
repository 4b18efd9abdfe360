"""The arguments and flags that several commands share, and the choices that `train` hands on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A .safetensors, .kan or .onnx file.")]
DATA_HELP = "A file, a folder, - for standard input, or mnist-sample, mnist or fashion-mnist."
Data = Annotated[str, Argument(metavar="DATA", help=DATA_HELP)]
Targets = Annotated[str | None, Argument(metavar="TARGETS", help="A second file that holds the targets.")]
Split = Annotated[Literal["train", "test"], Option(help="The part to use of data that has both.")]

Target = Annotated[list[str] | None, Option(metavar="COLUMNS", help="The target columns, by name or position from 1.")]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns to leave out.")]
Sequence = Annotated[str | None, Option(metavar="COLUMN", help="The column that holds sequences.")]
Impute = Annotated[bool, Option("--impute", help="Fill missing inputs with the mean or the commonest category.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="Settle whether the first row holds names.")]
Digits = Annotated[bool | None, Option("--digits/--no-digits", help="Settle whether to frame photos as MNIST's are.")]

Json = Annotated[bool, Option("--json", help="Print the scores as one JSON object.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, metavar="N", help="The seed of all random numbers.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Threads to use.  [default: the usable cores]")]
Backend = Annotated[Literal["cpu", "numpy", "jax"] | None, Option(help="What computes.  [default: cpu, or a GPU]")]
Weights = Annotated[
    Path | None, Option(metavar="PATH", help="Take the weights from a model, a file of weights or a folder of dumps.")
]


@dataclass(frozen=True)
class Training:
    """`None` leaves a choice to the data."""

    epochs: int | None
    batch_size: int | None
    optimizer: str
    rate: float | None
    schedule: str
    weight_decay: float
    clip_norm: float | None
    validation: float | None
    patience: int | None
    checkpoint: Path | None
    resume: bool
    freeze: list[str]
