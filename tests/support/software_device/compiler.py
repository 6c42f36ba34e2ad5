"""Make the real NVRTC stop at PTX, and check on request that the same sources suit real cards."""

import json
import re
from typing import NamedTuple

from .cache import cached

REAL_CARDS = (80, 90)
_MARK = "// compiled from "
_programs = {}  # by NVRTC's handle

checks_spills = False
"""Whether each of gpuloss's modules is also compiled for `REAL_CARDS` when it is loaded."""


class Program(NamedTuple):
    source: str
    options: tuple = ()
    """All but the architecture."""


def install():
    """A caller that asks for machine code gets PTX, with its source in a comment.

    The comment survives the caller's own cache. CuPy's compiler asks for PTX in the first place,
    so its modules have none.
    """
    from cupy.cuda import nvrtc

    create_program, compile_program = nvrtc.createProgram, nvrtc.compileProgram

    def create(source, *others):
        program = create_program(source, *others)
        _programs[program] = Program(source)
        return program

    def compile_to_ptx(program, options):
        others = tuple(option for option in options if not option.startswith("-arch"))
        _programs[program] = _programs[program]._replace(options=others)
        compile_program(program, [option.replace("-arch=sm_", "-arch=compute_") for option in options])

    def ptx_with_source(program):
        return f"{_MARK}{json.dumps(_programs[program])}\n".encode() + nvrtc.getPTX(program)

    nvrtc.createProgram, nvrtc.compileProgram, nvrtc.getCUBIN = create, compile_to_ptx, ptx_with_source


def program_of(ptx):
    """What a module was compiled from, or None for one of CuPy's."""
    if not ptx.startswith(_MARK):
        return None
    source, options = json.loads(ptx.partition("\n")[0].removeprefix(_MARK))
    return Program(source, tuple(options))


def assert_no_spills(program):
    for card in REAL_CARDS:
        log = _log_of_compiling(program.source, [*program.options, f"-arch=sm_{card}", "--ptxas-options=-v"])
        spills = set(re.findall(r"(\d+) bytes spill stores", log))
        macros = program.source.partition("//")[0]
        assert spills == {"0"}, f"a kernel spills registers, or does not compile, for sm_{card}:\n{macros}\n{log}"


def _log_of_compiling(source, options):
    from cuda.bindings import nvrtc

    def write_log(path):
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"gpuloss.cu", 0, [], [])
        nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcDestroyProgram(program)
        path.write_bytes(log.rstrip(b"\0"))

    return cached(f"{nvrtc.nvrtcVersion()} {options} {source}", ".log", write_log).read_text()
