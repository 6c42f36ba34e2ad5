"""The functions of CUDA's driver that CuPy calls: contexts, modules and launches."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint

from cuda.bindings import driver

from . import streams
from .bindings import api
from .cards import CARDS, CUDA_VERSION, card_at, require_context, this_thread
from .counts import count
from .modules import Kernel, Module
from .runtime_api import Address, Handle, cudaGetErrorName, cudaGetErrorString

_BLOCKS_PER_PROCESSOR = 2
_Attribute = driver.CUfunction_attribute
_loaded = {}  # modules and kernels, by handle


def _handle_of(loaded):
    _loaded[id(loaded)] = loaded
    return id(loaded)


@api
def cuGetErrorName(code: c_int, text: POINTER(Address)):
    text[0] = cudaGetErrorName(code)


@api
def cuGetErrorString(code: c_int, text: POINTER(Address)):
    text[0] = cudaGetErrorString(code)


@api
def cuInit(flags: c_uint):
    """There is nothing to start."""


@api
def cuDeviceGetCount(result: POINTER(c_int)):
    result[0] = len(CARDS)


@api
def cuDriverGetVersion(version: POINTER(c_int)):
    version[0] = CUDA_VERSION


@api
def cuCtxGetCurrent(context: POINTER(Handle)):
    context[0] = this_thread.card.index + 1 if this_thread.has_context else 0


@api
def cuCtxSetCurrent(context: Handle):
    """Without a context, the runtime is on card 0 again."""
    this_thread.has_context = context != 0
    this_thread.card = card_at(context - 1 if context else 0)


@api
def cuCtxGetDevice(index: POINTER(c_int)):
    index[0] = require_context().index


@api
def cuModuleLoadData(result: POINTER(Handle), image: c_char_p):
    count("modules")
    result[0] = _handle_of(Module(image.decode(), require_context()))


@api
def cuModuleUnload(module: Handle):
    del _loaded[module]


@api
def cuModuleGetFunction(result: POINTER(Handle), module: Handle, name: c_char_p):
    result[0] = _handle_of(Kernel(_loaded[module], name.decode()))


@api
def cuFuncGetAttribute(value: POINTER(c_int), attribute: c_int, handle: Handle):
    kernel = _loaded[handle]
    known = {
        _Attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: kernel.most_threads,
        _Attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: kernel.static_shared_bytes,
        _Attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: kernel.most_dynamic_shared_bytes,
    }
    value[0] = known.get(attribute, 0)


@api
def cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: POINTER(c_int), handle: Handle, threads: c_int, size: c_size_t):
    require_context()
    blocks[0] = _BLOCKS_PER_PROCESSOR


@api
def cuLaunchKernel(
    kernel: Handle,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    shared_bytes: c_uint,
    handle: Handle,
    parameters: POINTER(Address),
    extra: ctypes.c_void_p,
):
    stream = streams.find_on(require_context(), handle)
    _loaded[kernel].launch((grid_x, grid_y, grid_z), (block_x, block_y, block_z), shared_bytes, stream, parameters)
