"""A stand-in for cuBLAS, whose kernels come as machine code: NumPy multiplies, in the stream's order."""

from ctypes import POINTER, c_int, c_int64
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from . import memory, streams
from .bindings import api, register
from .cards import Card, enter_context
from .counts import count_launch
from .errors import DeviceError
from .runtime_api import Address, Handle

_FLOAT32, _FLOAT64 = 0, 1
_DTYPES = {_FLOAT32: np.float32, _FLOAT64: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}  # by cudaDataType
_INVALID_VALUE = 7  # cuBLAS has codes of its own
_WIDE_PARAMETERS = ("handle", "alpha", "beta", "a", "b", "c", "a_step", "b_step", "c_step")


@dataclass
class _Session:
    card: Card
    stream: int = 0
    scalars_on_device: int = 0


_sessions = {}


@api
def cublasCreate(result: POINTER(Handle)):
    session = _Session(enter_context())
    result[0] = id(session)
    _sessions[id(session)] = session


@api
def cublasDestroy(handle: Handle):
    del _sessions[handle]


@api
def cublasGetVersion(handle: Handle, version: POINTER(c_int)):
    version[0] = 130000


@api
def cublasSetStream(handle: Handle, stream: Handle):
    _sessions[handle].stream = stream


@api
def cublasGetPointerMode(handle: Handle, mode: POINTER(c_int)):
    mode[0] = _sessions[handle].scalars_on_device


@api
def cublasSetPointerMode(handle: Handle, mode: c_int):
    _sessions[handle].scalars_on_device = mode


def _matrices(card, call, name, shape):
    """A checked view of the column-major matrices "a", "b" or "c" of a call."""
    dtype, transposed = np.dtype(_DTYPES[call[f"{name}_type"]]), call.get(f"{name}_transposed")
    leading, step, batch = call[f"{name}_leading"], call.get(f"{name}_step", 0), call.get("batch", 1)
    rows, columns = reversed(shape) if transposed else shape
    if leading < rows:
        raise DeviceError(_INVALID_VALUE, f"the columns of {name} overlap")
    size = ((batch - 1) * step + (columns - 1) * leading + rows) * dtype.itemsize
    memory.array_on(card, call[name], size)
    strides = [elements * dtype.itemsize for elements in (step, 1, leading)]
    stored = np.ndarray((batch, rows, columns), dtype, memory.view(call[name], size), strides=strides)
    return stored.mT if transposed else stored


def _multiply(call):
    """Queue ``c = alpha * a @ b + beta * c``."""
    session, m, n, k = _sessions[call["handle"]], call["m"], call["n"], call["k"]
    a = _matrices(session.card, call, "a", (m, k))
    b = _matrices(session.card, call, "b", (k, n))
    c = _matrices(session.card, call, "c", (m, n))
    dtype = np.dtype(np.float64 if call["c_type"] == _FLOAT64 else np.float32)
    alpha, beta = (memory.view(call[name], dtype.itemsize).view(dtype) for name in ("alpha", "beta"))
    if not session.scalars_on_device:
        alpha, beta = alpha.copy(), beta.copy()

    @np.errstate(all="ignore")
    def work():
        product = alpha * (a.astype(dtype) @ b.astype(dtype))
        c[...] = product + beta * c if beta[0] else product

    count_launch("cuBLAS product")
    streams.find_on(session.card, session.stream).submit(work)


def _multiply_each(call):
    """The addresses of its matrices lie on the device, so the work that writes them must run first."""
    session = _sessions[call["handle"]]
    streams.find_on(session.card, session.stream).submit().reach()
    for i in range(call["batch"]):
        addresses = {name: Address.from_address(call[name] + 8 * i).value for name in "abc"}
        _multiply(call | addresses | {"batch": 1})


def _define(name, parameters, run=_multiply, type=None):
    """One of cuBLAS's many products, which differ only in the parameters that follow `alpha`."""
    names = f"handle a_transposed b_transposed m n k alpha {parameters}".split()
    implied = {"a_type": type, "b_type": type, "c_type": type}

    def product(*arguments):
        run(implied | dict(zip(names, arguments, strict=True)))

    register(name, product, [c_int64 if own in _WIDE_PARAMETERS else c_int for own in names])


_PLAIN = "a a_leading b b_leading beta c c_leading"
_define("cublasSgemm", _PLAIN, type=_FLOAT32)
_define("cublasDgemm", _PLAIN, type=_FLOAT64)
_define("cublasSgemmBatched", f"{_PLAIN} batch", _multiply_each, _FLOAT32)
_define("cublasDgemmBatched", f"{_PLAIN} batch", _multiply_each, _FLOAT64)
_define("cublasGemmEx", "a a_type a_leading b b_type b_leading beta c c_type c_leading")
_define(
    "cublasGemmStridedBatchedEx",
    "a a_type a_leading a_step b b_type b_leading b_step beta c c_type c_leading c_step batch",
)
