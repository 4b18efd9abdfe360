"""A model as machine code that needs no library, heap or threads, with a C header."""

import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from glassnet.backends.cpu.standalone import standalone
from glassnet.data.schema import shared_entries
from glassnet.errors import GlassnetError
from glassnet.files import write_atomically
from glassnet.formats.functions import LONGEST, Function, functions_of, programs
from glassnet.graph.node import BOOL, FLOAT, INT, Node
from glassnet.graph.sizes import Size, product
from glassnet.nn.define import whole
from glassnet.training.model import Model

_C_TYPES = {FLOAT: "float", INT: "int32_t", BOOL: "uint8_t"}
_TRIAL = """
import sys, llvmlite.binding as llvm
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple(sys.argv[1] or llvm.get_process_triple()).create_target_machine(sys.argv[2])
machine.emit_object(llvm.parse_assembly("define void @f() { ret void }"))
"""
_PURPOSES = {
    "predict": "The prediction for one sample.",
    "step": "The output for one step of a sequence. The state is kept in the workspace.",
    "reset": "Start a new sequence. Call it before the first step.",
}


def save(model: Model, path: Path, triple: str | None = None, cpu: str | None = None, time: int = LONGEST) -> None:
    name = re.sub(r"^(?![A-Za-z])", "model_", re.sub(r"\W", "_", path.stem, flags=re.ASCII))
    if triple or cpu:
        _check_target(triple or "", cpu or "")
    functions = functions_of(model)
    built = standalone(programs(functions, f"{name}_"), triple, cpu, whole(time, "time", functions["predict"].shortest))

    macros: dict[str, object] = {"WORKSPACE_BYTES": built.workspace_bytes}
    if functions["predict"].timed:
        macros |= {"MIN_TIME": functions["predict"].shortest, "MAX_TIME": time}
    names = shared_entries(model.metadata)
    if classes := names.get("classes"):
        macros["CLASSES"] = "{" + ", ".join(_c_string(str(text)) for text in classes) + "}"
    if alphabet := names.get("alphabet"):
        macros["ALPHABET"] = _c_string(str(alphabet))
    lines = [
        "/* Written by glassnet. Arrays are row-major, and must not overlap.",
        f"   The workspace is {name.upper()}_WORKSPACE_BYTES long and aligned to 4; give each thread its own. */",
        f"#ifndef {name.upper()}_H_GLASSNET\n#define {name.upper()}_H_GLASSNET\n\n#include <stdint.h>\n",
        '#ifdef __cplusplus\nextern "C" {\n#endif\n',
        *(f"#define {name.upper()}_{macro} {value}" for macro, value in macros.items()),
        *(line for verb, function in functions.items() for line in _declaration(name, verb, function)),
        "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
    ]
    write_atomically(path, built.code)
    write_atomically(path.with_suffix(".h"), "\n".join(lines).encode())


def _check_target(triple: str, cpu: str) -> None:
    """LLVM meets an unknown processor by ending the process, or by warning and guessing, so a child tries first."""
    trial = subprocess.run([sys.executable, "-P", "-c", _TRIAL, triple, cpu], capture_output=True, check=False)
    if trial.returncode or b"not a recognized" in trial.stderr:
        raise GlassnetError(
            f"LLVM cannot compile for the triple {triple or 'of this machine'}{f' with the cpu {cpu}' * bool(cpu)}; "
            "expected a triple such as aarch64-linux-gnu, and a cpu of its kind, such as cortex-a72 or x86-64-v3"
        )


def _declaration(name: str, verb: str, function: Function) -> Iterator[str]:
    program, prefix = function.program, name.upper() + "_" + ("" if verb == "predict" else f"{verb.upper()}_")
    inputs = _numbered("input", program.inputs[: -1 if function.seeded else None])
    outputs = _numbered("output", program.outputs)
    yield ""
    for argument, node in (inputs | outputs).items():
        yield f"#define {prefix}{argument.upper()}_SIZE{_size(node)} /* {node.shape} */"
    arguments = [f"const {_C_TYPES[x.dtype]} *{argument}" for argument, x in inputs.items()]
    arguments += ["const int32_t *seed"] * function.seeded
    arguments += [f"{_C_TYPES[y.dtype]} *{argument}" for argument, y in outputs.items()]
    arguments += ["void *workspace"] + ["int32_t time"] * function.timed
    bounds = f"\n   It returns 0, or -1 with no result if `time` is outside {prefix}MIN_TIME..{prefix}MAX_TIME."
    yield f"/* {_PURPOSES[verb]}{bounds * function.timed} */"
    yield f"{'int32_t' if function.timed else 'void'} {name}_{verb}({', '.join(arguments)});"


def _numbered(word: str, nodes: Sequence[Node]) -> dict[str, Node]:
    return {word + str(number) * (len(nodes) > 1): node for number, node in enumerate(nodes, start=1)}


def _size(node: Node) -> str:
    """The rest of a macro for the number of elements, which takes the time where it depends on it."""
    size = product(node.shape)
    if not isinstance(size, Size) or not size.lengths:
        return f" {size.scale if isinstance(size, Size) else size}"
    lengths = ["(time)" if length == (0, 1) else "(((time) {:+}) / {})".format(*length) for length in size.lengths]
    return f"(time) ({' * '.join(lengths)} * {size.scale})"


def _c_string(text: str) -> str:
    """UTF-8, with an octal escape for whatever could end the string or be read as a trigraph."""
    raw = text.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in raw) + '"'
