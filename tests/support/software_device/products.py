"""A stand-in for cuBLAS, whose kernels come as machine code: NumPy multiplies, in the stream's order."""

from ctypes import POINTER, c_int, c_longlong
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from . import memory, streams
from .bindings import api
from .cards import Card, enter_context
from .counts import count_launch
from .runtime_api import Address, Handle

_FLOAT32, _FLOAT64 = 0, 1
_DTYPES = {_FLOAT32: np.float32, _FLOAT64: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}  # by cudaDataType
_INVALID_VALUE = 7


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


def _matrices(card, address, type, shape, transposed, leading, step, batch):
    """A checked view of `batch` column-major matrices, or None if their columns would overlap."""
    dtype = np.dtype(_DTYPES[type])
    rows, columns = reversed(shape) if transposed else shape
    if leading < rows:
        return None
    size = ((batch - 1) * step + (columns - 1) * leading + rows) * dtype.itemsize
    memory.array_on(card, address, size)
    strides = [elements * dtype.itemsize for elements in (step, 1, leading)]
    stored = np.ndarray((batch, rows, columns), dtype, memory.view(address, size), strides=strides)
    return stored.mT if transposed else stored


# fmt: off
@api
def cublasGemmStridedBatchedEx(
    handle: Handle, transpose_a: c_int, transpose_b: c_int, m: c_int, n: c_int, k: c_int, alpha: Address,
    a: Address, a_type: c_int, a_leading: c_int, a_step: c_longlong,
    b: Address, b_type: c_int, b_leading: c_int, b_step: c_longlong, beta: Address,
    c: Address, c_type: c_int, c_leading: c_int, c_step: c_longlong, batch: c_int, compute: c_int, algorithm: c_int,
):
    # fmt: on
    """``c = alpha * a @ b + beta * c``."""
    session = _sessions[handle]
    a = _matrices(session.card, a, a_type, (m, k), transpose_a, a_leading, a_step, batch)
    b = _matrices(session.card, b, b_type, (k, n), transpose_b, b_leading, b_step, batch)
    c = _matrices(session.card, c, c_type, (m, n), False, c_leading, c_step, batch)
    if a is None or b is None or c is None:
        return _INVALID_VALUE
    dtype = np.dtype(np.float64 if c_type == _FLOAT64 else np.float32)
    alpha, beta = (memory.view(scalar, dtype.itemsize).view(dtype) for scalar in (alpha, beta))
    if not session.scalars_on_device:
        alpha, beta = alpha.copy(), beta.copy()

    @np.errstate(all="ignore")
    def multiply():
        product = alpha * (a.astype(dtype) @ b.astype(dtype))
        c[...] = product + beta * c if beta[0] else product

    count_launch("cuBLAS product")
    streams.find_on(session.card, session.stream).submit(multiply)
    return None


# fmt: off
@api
def cublasGemmEx(
    handle: Handle, transpose_a: c_int, transpose_b: c_int, m: c_int, n: c_int, k: c_int, alpha: Address,
    a: Address, a_type: c_int, a_leading: c_int, b: Address, b_type: c_int, b_leading: c_int, beta: Address,
    c: Address, c_type: c_int, c_leading: c_int, compute: c_int, algorithm: c_int,
):
    return cublasGemmStridedBatchedEx(
        handle, transpose_a, transpose_b, m, n, k, alpha, a, a_type, a_leading, 0, b, b_type, b_leading, 0, beta,
        c, c_type, c_leading, 0, 1, compute, algorithm,
    )


def _plain_product(name, type):
    def product(
        handle: Handle, transpose_a: c_int, transpose_b: c_int, m: c_int, n: c_int, k: c_int, alpha: Address,
        a: Address, a_leading: c_int, b: Address, b_leading: c_int, beta: Address, c: Address, c_leading: c_int,
    ):
        return cublasGemmEx(
            handle, transpose_a, transpose_b, m, n, k, alpha, a, type, a_leading, b, type, b_leading, beta,
            c, type, c_leading, 0, 0,
        )

    product.__name__ = name
    api(product)


@api
def cublasDgemmBatched(
    handle: Handle, transpose_a: c_int, transpose_b: c_int, m: c_int, n: c_int, k: c_int, alpha: Address,
    a: POINTER(Address), a_leading: c_int, b: POINTER(Address), b_leading: c_int, beta: Address,
    c: POINTER(Address), c_leading: c_int, batch: c_int,
):
    """The addresses of its matrices lie on the device, so the work that writes them must run first."""
    session = _sessions[handle]
    streams.find_on(session.card, session.stream).submit().reach()
    return max(
        cublasGemmEx(
            handle, transpose_a, transpose_b, m, n, k, alpha, a[i], _FLOAT64, a_leading, b[i], _FLOAT64, b_leading,
            beta, c[i], _FLOAT64, c_leading, 0, 0,
        ) or 0
        for i in range(batch)
    )
# fmt: on


_plain_product("cublasSgemm", _FLOAT32)
_plain_product("cublasDgemm", _FLOAT64)
