"""Run a command, and turn whatever goes wrong with its input into one line."""

import os
import sys
from collections.abc import Sequence

from .._backend import HOST
from .._drawing.text import printable
from . import compare, doctor, evaluate, options, rank
from .advice import in_flags

COMMANDS = {"evaluate": evaluate.run, "compare": compare.run, "rank": rank.run, "doctor": doctor.run}


def main(argv: Sequence[str] | None = None) -> int:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = options.parse(argv)
        output, failures = COMMANDS[arguments.command](arguments)
        print(output, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails to flush it again
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, MemoryError, ImportError, RuntimeError) as error:
        print(f"gpuloss: {printable(in_flags(str(error) or 'out of memory'))}", file=sys.stderr)
        return 2
    for failure in failures:
        print(f"gpuloss: {printable(failure)}", file=sys.stderr)
    return int(bool(failures))


def program() -> int:
    HOST.one_off = sys.argv[1:2] != ["doctor"]
    return main()
