"""Run a command, and turn whatever goes wrong with its input into one line."""

import os
import re
import sys
from collections.abc import Sequence

from .._backend import HOST
from .._drawing.text import printable
from .._inputs import Options
from . import commands, doctor, options

_FLAGS = "|".join([*Options.__annotations__, "metrics", "by", "positive", "confidence_level", "memory_limit"])


def in_flags(message: str) -> str:
    """The library's advice in the command's words: ``kind="logits"`` becomes ``--kind logits``."""

    def flag(match: re.Match[str]) -> str:
        value = re.sub(r"""float\(|["'\[\])]""", "", match[2] or "").replace(", ", ",")
        return f"--{match[1].replace('_', '-')}" + f" {value}" * (value not in ("", "True"))

    return re.sub(rf"""\b({_FLAGS})=("\w*"|'[^']*'|\[[^\]]*\]|float\("nan"\)|-?\w+(?:\.\d+)?)?""", flag, message)


def main(argv: Sequence[str] | None = None) -> int:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = options.parser().parse_args(argv)
        run = {"evaluate": commands.evaluate, "compare": commands.compare, "rank": commands.rank, "doctor": doctor.run}
        output, failures = run[arguments.command](arguments)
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
