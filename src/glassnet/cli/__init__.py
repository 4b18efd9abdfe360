"""The `glassnet` command. A user's mistake ends as one line on standard error, and a status that is not zero."""

import os
import sys

import typer

from glassnet.cli.commands import app
from glassnet.cli.output import note
from glassnet.errors import GlassnetError


def main() -> int:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # as the readers expect it
    try:
        status = app(sys.argv[1:] or ["--help"], "glassnet", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        return _fail(f"{error.format_message().rstrip('.')} (see --help)", 2)
    except GlassnetError as error:
        return _fail(str(error))
    except BrokenPipeError:  # the reader has had enough, as `head` does; Python would flush again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        return _fail("out of memory; use a smaller network, a smaller batch or a part of the data")
    return status or 0


def _fail(message: str, status: int = 1) -> int:
    note("glassnet: " + " ".join(message.splitlines()))
    return status
