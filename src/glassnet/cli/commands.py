"""The commands, their flags and their help. Each imports its work when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Exit, Option, Typer

from glassnet.cli import options as o
from glassnet.cli.output import check_writable, note, print_scores, printable
from glassnet.cli.presets import NAMES
from glassnet.errors import GlassnetError

app = Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  glassnet {line}" for line in lines)  # \b stops rewrapping


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"glassnet {version('glassnet')}")
        raise Exit


def _print_help(context: Context, asked: bool) -> None:
    if asked:
        print(context.get_help())
        raise Exit


@app.callback(
    add_help_option=False,  # Typer's own would load its validators before a command's --help, and double the wait
    epilog=_examples(
        "demo",
        "train flowers.csv --target species -o flowers.safetensors",
        "predict flowers.safetensors new.csv",
        "train --help",
    ),
)
def glassnet(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
    show_help: Annotated[bool, Option("--help", "-h", callback=_print_help, help="Print this page.")] = False,
) -> None:
    """Small neural networks that train fast on an ordinary CPU, and that you can see into."""


@app.command(epilog=_examples("demo --out out"))
def demo(
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="Where to write.")] = Path("glassnet-demo"),
    seed: o.Seed = 0,
    threads: o.Threads = None,
    as_json: o.Json = False,
) -> None:
    """Train the digit network on a bundled sample, with a report."""
    from glassnet.cli.demo import run_demo

    print_scores(run_demo(out, seed, threads), as_json)


@app.command(
    epilog=_examples(
        "train mnist --net digits --epochs 5 --test mnist -o digits.safetensors",
        "train flats.csv --target price --net 64,dropout:0.1,32 --patience 5 -o flats.safetensors",
        "train sites.fa --net conv:32:9,max -o sites.safetensors",
        "train novel.txt --net gru -o novel.safetensors",
        "train more.csv --net flats.safetensors -o better.safetensors",
    )
)
def train(
    data: o.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The .safetensors file to write.")],
    targets: o.Targets = None,
    net: Annotated[
        str | None,
        Option(
            "--net",
            metavar="NET",
            help=f"A preset ({', '.join(NAMES)}), a layer list, file.py:function, or a model to continue.  "
            "[default: one that suits the data]",
        ),
    ] = None,
    test: Annotated[str | None, Option(metavar="DATA", help="Data to score the trained model on.")] = None,
    test_targets: Annotated[str | None, Option(metavar="FILE", help="A file of targets for --test.")] = None,
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="[default: 5, and more for little data]")] = None,
    batch_size: Annotated[
        int | None, Option("--batch-size", "--batch", min=1, metavar="N", help="[default: 64, or 16 for little data]")
    ] = None,
    optimizer: Annotated[Literal["adam", "rmsprop", "sgd"], Option(help="SGD has a momentum of 0.9.")] = "adam",
    rate: Annotated[
        float | None, Option("--rate", "--lr", min=0, metavar="X", help="[default: 0.003, or 0.05 for SGD]")
    ] = None,
    schedule: Annotated[Literal["cosine", "constant"], Option(help="How the rate changes.")] = "cosine",
    weight_decay: Annotated[float, Option(min=0, metavar="X", help="The L2 penalty.")] = 0.0,
    clip_norm: Annotated[float | None, Option(min=0, metavar="X", help="The gradient's largest norm.")] = None,
    validation: Annotated[
        float | None, Option(min=0, max=1, metavar="SHARE", help="The share of rows to hold back.")
    ] = None,
    patience: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Stop after N epochs with no lower validation loss, and keep the best."),
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the run's state in this .safetensors file as it goes.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from --checkpoint, if that file exists.")] = False,
    weights: o.Weights = None,
    freeze: Annotated[list[str] | None, Option(metavar="LAYERS", help="Layers to keep in this run.")] = None,
    target: o.Target = None,
    task: Annotated[
        Literal["classes", "labels", "numbers", "text"] | None, Option(help="[default: told from the targets]")
    ] = None,
    ignore: o.Ignore = None,
    categorical: Annotated[list[str] | None, Option(metavar="COLUMNS", help="Numbers to treat as categories.")] = None,
    sequence: o.Sequence = None,
    impute: o.Impute = False,
    header: o.Header = None,
    digits: o.Digits = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a report that replays training.")] = None,
    seed: o.Seed = 0,
    threads: o.Threads = None,
    backend: o.Backend = None,
    mpi: Annotated[bool, Option("--mpi", help="Share each batch among the ranks of mpiexec.")] = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress.")] = False,
    as_json: o.Json = False,
) -> None:
    """Train a network on a table, images, sequences or text."""
    from glassnet.cli.processes import Processes
    from glassnet.cli.reading import names_in, read_options
    from glassnet.cli.train import prepare, train_and_save

    with Processes(mpi, quiet) as processes:
        if processes.leads:
            check_writable(output, [".safetensors"], "; `glassnet convert` makes the other formats from that")
        if processes.leads and report:
            check_writable(report, [".html"])
        if processes.leads and checkpoint:
            check_writable(checkpoint, [".safetensors"])
        if checkpoint and checkpoint.resolve() == output.resolve():
            raise GlassnetError("--checkpoint needs another file than --output, which would replace it")
        if mpi and "-" in (data, targets, test, test_targets):
            raise GlassnetError("with --mpi every rank reads the data, but only one gets standard input; name a file")
        if resume and not checkpoint:
            raise GlassnetError("--resume goes on from a checkpoint; give --checkpoint FILE too")
        options = read_options("train", target, ignore, sequence, impute, header, digits, task, categorical)
        job = prepare(net, weights, (data, targets), (test, test_targets), options, seed)
        job.model.use(backend, threads, seed)
        training = o.Training(
            epochs,
            batch_size,
            optimizer,
            rate,
            schedule,
            weight_decay,
            clip_norm,
            validation,
            patience,
            checkpoint,
            resume,
            names_in(freeze),
        )
        scores = train_and_save(job, training, processes, output, report)
        if processes.leads:
            print_scores(scores, as_json)


@app.command(epilog=_examples("evaluate digits.safetensors mnist", "evaluate mlp.kan x.knd y.knd --json"))
def evaluate(
    model: o.ModelFile,
    data: o.Data,
    targets: o.Targets = None,
    split: o.Split = "test",
    target: o.Target = None,
    ignore: o.Ignore = None,
    sequence: o.Sequence = None,
    impute: o.Impute = False,
    header: o.Header = None,
    digits: o.Digits = None,
    threads: o.Threads = None,
    backend: o.Backend = None,
    as_json: o.Json = False,
) -> None:
    """Print the loss, the accuracy and the confusion matrix."""
    from glassnet.cli.models import open_model
    from glassnet.cli.reading import read_for, read_options
    from glassnet.cli.scores import print_confusion, score

    opened = open_model(model, backend, threads)
    options = read_options(split, target, ignore, sequence, impute, header, digits)
    scores = score(opened, read_for(opened, data, targets, options), confusion=True)
    print_scores(scores, as_json)
    if "confusion" in scores and not as_json:
        print_confusion(scores["confusion"], scores["classes"])


@app.command(
    epilog=_examples(
        "predict digits.safetensors seven.jpg three.png", "predict flowers.safetensors new.csv --probabilities"
    )
)
def predict(
    model: o.ModelFile,
    data: Annotated[list[str], Argument(metavar="DATA...", help=o.DATA_HELP)],
    probabilities: Annotated[bool, Option("--probabilities", "-p", help="Add a column for each class.")] = False,
    split: o.Split = "test",
    target: o.Target = None,
    ignore: o.Ignore = None,
    sequence: o.Sequence = None,
    impute: o.Impute = False,
    header: o.Header = None,
    digits: o.Digits = None,
    threads: o.Threads = None,
    backend: o.Backend = None,
) -> None:
    """Print a CSV with one row for each sample."""
    from glassnet.cli.models import open_model
    from glassnet.cli.predict import print_predictions
    from glassnet.cli.reading import read_for, read_options

    opened = open_model(model, backend, threads)
    options = read_options(split, target, ignore, sequence, impute, header, digits)
    print_predictions(opened, [read_for(opened, source, None, options, "unused") for source in data], probabilities)


@app.command(epilog=_examples('generate novel.safetensors --prefix "It was" --temperature 0.7 --length 500'))
def generate(
    model: o.ModelFile,
    prefix: Annotated[str, Option(metavar="TEXT", help="The text to continue.")] = "",
    temperature: Annotated[float, Option(min=0, metavar="X", help="0 takes the likeliest character.")] = 0.8,
    length: Annotated[int, Option(min=0, metavar="N", help="The characters to add.")] = 500,
    seed: o.Seed = 0,
    backend: o.Backend = None,
) -> None:
    """Sample text from a character model."""
    from glassnet.cli.generate import print_sample
    from glassnet.cli.models import open_model

    print_sample(open_model(model, backend, threads=1), prefix, temperature, length, seed)


@app.command(epilog=_examples("inspect digits.safetensors mnist-sample -o inside.html"))
def inspect(
    model: o.ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.html", help="The report to write.")],
    data: Annotated[str | None, Argument(metavar="DATA", help=o.DATA_HELP)] = None,
    targets: o.Targets = None,
    split: o.Split = "test",
    target: o.Target = None,
    ignore: o.Ignore = None,
    sequence: o.Sequence = None,
    impute: o.Impute = False,
    header: o.Header = None,
    digits: o.Digits = None,
) -> None:
    """Write an offline report of every step of the network."""
    from glassnet.cli.models import open_model
    from glassnet.cli.reading import read_for, read_options
    from glassnet.cli.report import write_report

    check_writable(output, [".html"])
    opened = open_model(model)
    options = read_options(split, target, ignore, sequence, impute, header, digits)
    write_report(opened, read_for(opened, data, targets, options, "optional") if data else None, output)
    note(f"wrote {output}")


@app.command(epilog=_examples("summary digits.safetensors"))
def summary(model: o.ModelFile) -> None:
    """Print the graph as a table of shapes, weights and FLOPs."""
    from glassnet.cli.models import describe, open_model, schema_of

    opened = open_model(model)
    print(opened.summary())
    schema = schema_of(opened)
    for line in describe(schema):
        print(printable(line))
    if schema.categories:  # whoever feeds an export must lay a row out so
        print(printable(f"a row's values: {', '.join(schema.features)}"))


@app.command(epilog=_examples("profile digits.safetensors mnist-sample --batch-size 128"))
def profile(
    model: o.ModelFile,
    data: o.Data,
    targets: o.Targets = None,
    batch_size: Annotated[int, Option("--batch-size", "--batch", min=1, metavar="N", help="Rows a step.")] = 64,
    target: o.Target = None,
    ignore: o.Ignore = None,
    sequence: o.Sequence = None,
    impute: o.Impute = False,
    header: o.Header = None,
    threads: o.Threads = None,
) -> None:
    """Print where a training step's time goes."""
    from glassnet.cli.models import open_model, with_loss
    from glassnet.cli.reading import read_for, read_options

    opened = open_model(model, "cpu", threads)
    samples = read_for(opened, data, targets, read_options("train", target, ignore, sequence, impute, header))
    print(with_loss(opened, samples.schema.task).profile(samples.inputs, samples.targets, batch_size=batch_size))


@app.command(
    epilog=_examples(
        "convert mlp.kan mlp.safetensors",
        "convert digits.safetensors digits.onnx",
        "convert digits.safetensors digits.o --triple aarch64-linux-gnu --cpu cortex-a72",
    )
)
def convert(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A .safetensors, .kan or .onnx file.")],
    target: Annotated[
        str, Argument(metavar="TARGET", help="A .safetensors, .onnx, .wasm or .o file; for weights, .npz or FOLDER/.")
    ],
    triple: Annotated[str | None, Option(metavar="NAME", help="For .o: the system.  [default: this one]")] = None,
    cpu: Annotated[str | None, Option(metavar="NAME", help="For .o: the processor.  [default: the baseline]")] = None,
    time: Annotated[int | None, Option(min=1, metavar="N", help="For .o and .wasm: the longest sequence.")] = None,
    weights: o.Weights = None,
) -> None:
    """Write a model in another format."""
    from glassnet.cli.models import open_model
    from glassnet.cli.origin import find_origin

    opened = open_model(source)
    if origin := find_origin(weights):
        origin.check_suits(opened)
    if weights:
        opened.load_weights(weights)
    opened.save(
        target, **{name: value for name, value in {"triple": triple, "cpu": cpu, "time": time}.items() if value}
    )
    note(f"wrote {target}")
