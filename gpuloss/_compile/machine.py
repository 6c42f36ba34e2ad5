"""Compile LLVM text for this CPU, and call it without the GIL."""

import ctypes
import os
import struct
import threading
from functools import cache
from operator import itemgetter
from typing import Any

from .cache import compiled_once

_lock = threading.Lock()
_loaded: dict[tuple[object, str], tuple[Any, Any]] = {}
"""Each function, and the engine that owns its code."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _llvm() -> Any:
    import llvmlite.binding  # which takes 60 ms

    return llvmlite.binding


@cache
def processor() -> tuple[str, str]:
    """LLVM's name for this CPU, and its features."""
    return _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten()


def register_bytes() -> int:
    """The size of the vectors to work in. Where registers have 16 bytes, LLVM pairs them."""
    return 64 if "+avx512bw" in processor()[1] else 32


def looks_up() -> bool:
    """Whether one instruction reads a table of 16 numbers for each lane."""
    return register_bytes() == 64


def converts_halves() -> bool:
    return "+f16c" in processor()[1] or _llvm().get_process_triple().startswith(("aarch64", "arm64"))


def _target() -> Any:
    llvm = _llvm()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    position = "static" if target.name.startswith("x86") else "default"  # what MCJIT needs
    return target.create_target_machine(name, features, opt=2, reloc=position, codemodel="jitdefault", jit=True)


def _parsed(text: str, target: Any) -> Any:
    llvm = _llvm()
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = llvm.get_process_triple(), str(target.target_data)
    module.verify()
    return module


def _object_code(text: str) -> bytes:
    llvm = _llvm()
    target = _target()
    module = _parsed(text, target)
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    passes = llvm.create_pass_builder(target, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(target.emit_object(module))


def _load(text: str) -> Any:
    llvm = _llvm()
    with _lock:
        if (key := (processor(), text)) not in _loaded:
            identity = f"{llvm.llvm_version_info} {llvm.get_process_triple()} {key}"
            code, target = compiled_once(identity, lambda: _object_code(text)), _target()
            engine = llvm.create_mcjit_compiler(_parsed("", target), target)
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _loaded[key] = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(engine.get_function_address("run")), engine
        return _loaded[key][0]


class Routine:
    """A compiled function. `codes` has the ``struct`` code of each named argument, in order."""

    def __init__(self, text: str, codes: dict[str, str], numbers: dict[str, float], scratch: int) -> None:
        self._function, self._numbers, self._scratch = _load(text), numbers, ctypes.c_char * (scratch + 64)
        self._in_order, self._pack = itemgetter(*codes), struct.Struct("=" + "".join(codes.values())).pack

    def __call__(self, arguments: dict[str, Any]) -> int:
        scratch = self._scratch()
        given = self._numbers | arguments
        given["scratch"] = ctypes.addressof(scratch)
        return self._function(self._pack(*self._in_order(given)))  # type: ignore[no-any-return]
