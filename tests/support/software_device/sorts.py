"""A stand-in for Thrust's sorts, which come as machine code: NumPy sorts, in the stream's order."""

import math

import numpy as np

from . import memory, streams
from .cards import enter_context, exclusively
from .counts import count_launch


def _array(address, dtype, shape):
    if np.dtype(dtype).kind == "V":  # as CuPy refuses bfloat16
        raise NotImplementedError(f"Sorting arrays with dtype '{dtype}' is not supported")
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size:
        memory.array_on(enter_context(), address, size)
    return memory.view(address, size).view(dtype).reshape(shape)


def _submit(work, scratch_bytes):
    import cupy

    cupy.cuda.alloc(scratch_bytes)  # a radix sort takes a second copy from CuPy's pool, and can run out of memory
    handle = cupy.cuda.get_current_stream().ptr
    with exclusively():
        count_launch("Thrust sort")
        streams.find_on(enter_context(), handle).submit(work)


def _sort(dtype, data, keys, shape, descending=False):
    assert not descending, "the software device sorts only upwards"
    values = _array(data, dtype, shape)
    _submit(values.sort, values.nbytes)


def _argsort(dtype, indices, data, keys, shape, descending=False):
    assert not descending, "the software device sorts only upwards"
    values, order = _array(data, dtype, shape), _array(indices, np.int64, shape)

    def work():
        order[...] = values.argsort(kind="stable")
        values.sort()  # Thrust sorts the keys along with their indices

    _submit(work, values.nbytes + order.nbytes)


def _lexsort(dtype, indices, keys, count, length):
    values, order = _array(keys, dtype, (count, length)), _array(indices, np.int64, (length,))
    _submit(lambda: np.copyto(order, np.lexsort(values)), order.nbytes)


def install():
    from cupy.cuda import thrust

    thrust.sort, thrust.argsort, thrust.lexsort = _sort, _argsort, _lexsort
