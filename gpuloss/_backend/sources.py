"""Assemble the CUDA sources, compile them, and pack their arguments."""

import re
import struct
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from .._compile import c_type as c_type
from .._compile.cache import compiled_once
from .arrays import Array

THREADS = 256
"""Threads in a block, for every kernel."""

_PACKAGE = Path(__file__).parent.parent
# Inside the package once installed; beside it in a checkout.
FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"


@cache
def _joined(file: str) -> str:
    """A file with its headers pasted in, so that the cache key covers them."""
    seen = set()

    def paste(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (FOLDER / name).read_text(encoding="utf-8")
        return re.sub(r'^#include "(.+)"$', lambda match: paste(match[1]), text, flags=re.MULTILINE)

    return paste(file)


def assemble(file: str, macros: tuple[tuple[str, object], ...]) -> str:
    """The complete source of one variant."""
    lines = [f"#define {name} {int(value) if isinstance(value, bool) else value}" for name, value in macros]
    return "\n".join([f"#define THREADS {THREADS}", *lines, _joined(file)])


def _fields(source: str, name: str) -> list[tuple[str, str]]:
    match = re.search(rf"^struct {name}(?: : (\w+))? {{(.*?)^}};", source, flags=re.MULTILINE | re.DOTALL)
    assert match, f"no struct {name}"
    fields = _fields(source, match[1]) if match[1] else []
    for declaration in re.sub("//.*", "", match[2]).split(";")[:-1]:
        code = "Q" if "*" in declaration else {"i64": "q", "u64": "Q", "double": "d"}[declaration.split()[0]]
        fields += [(field, code) for field in re.findall(r"(\w+)\s*(?:,|$)", declaration)]
    return fields


class Arguments:
    """Packs a file's ``struct Args`` by field name, as the source and the `printed` declarations give them."""

    def __init__(self, file: str, address: Callable[[Array], int], printed: str = "") -> None:
        fields = _fields(_joined(file).replace("PRINTED_ARGUMENTS", printed), "Args")
        self.index = {name: i for i, (name, _) in enumerate(fields)}
        self.struct = struct.Struct("=" + "".join(code for _, code in fields))
        self._address = address

    def values(self, fields: dict[str, Any]) -> list[Any]:
        """The fields in order. Pointers may be given as arrays or None, and what is left out is 0."""
        values = [0] * len(self.index)
        for name, value in fields.items():
            if value is not None:
                values[self.index[name]] = self._address(value) if getattr(value, "ndim", 0) else value
        return values


def compile_source(source: str, architecture: int, *options: str) -> tuple[bytes, str]:
    """Compile with CuPy's NVRTC; return the binary and the log.

    ``cupy.RawModule`` would force ``-ftz=true``, under which subnormal scores tie
    with zero and a subnormal probability has an infinite log loss.
    """
    from cupy.cuda import nvrtc

    known = max(a for a in nvrtc.getSupportedArchs() if a <= architecture)
    native = known == architecture  # on a card newer than NVRTC, the driver compiles the PTX
    target = f"-arch={'sm' if native else 'compute'}_{known}"
    program = nvrtc.createProgram(source, "gpuloss.cu", (), ())
    try:
        nvrtc.compileProgram(program, (target, "-std=c++17", "-default-device", "-diag-suppress=177", *options))
        return (nvrtc.getCUBIN if native else nvrtc.getPTX)(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"a gpuloss kernel failed to compile:\n{nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


def cached_binary(source: str, architecture: int) -> bytes:
    """Compile once per machine."""
    from cupy.cuda import nvrtc

    identity = f"{nvrtc.getVersion()} {architecture} {source}"
    return compiled_once(identity, lambda: compile_source(source, architecture)[0])
