"""The functions of CUDA's runtime that CuPy calls, under their own names."""

import ctypes
import itertools
import time
from ctypes import POINTER, c_float, c_int, c_size_t, c_uint, c_uint64
from dataclasses import dataclass

from cuda.bindings import runtime

from . import cards, memory, pools, streams
from .bindings import api, last_error, text_api
from .cards import CARDS, card_at, enter_context, this_thread
from .counts import count
from .errors import Code, DeviceError

Address = Handle = c_uint64
_NON_BLOCKING = 1
_ERROR_NAMES = {code: ctypes.create_string_buffer(f"cudaError{code.name}".encode()) for code in Code}
_ATTRIBUTE_NAMES = {int(x): x.name.removeprefix("cudaDevAttr") for x in runtime.cudaDeviceAttr}

# Errors


@text_api
def cudaGetErrorName(code: c_int):
    return ctypes.addressof(_ERROR_NAMES[code])


@text_api
def cudaGetErrorString(code: c_int):
    return ctypes.addressof(last_error.text)


@api
def cudaGetLastError():
    """No error outlasts the call that reports it."""


# Cards


@api
def cudaDriverGetVersion(version: POINTER(c_int)):
    version[0] = cards.CUDA_VERSION


@api
def cudaRuntimeGetVersion(version: POINTER(c_int)):
    version[0] = cards.CUDA_VERSION


@api
def cudaGetDeviceCount(result: POINTER(c_int)):
    result[0] = len(CARDS)


@api
def cudaGetDevice(index: POINTER(c_int)):
    pools.watch_this_thread()
    index[0] = this_thread.card.index


@api
def cudaSetDevice(index: c_int):
    this_thread.card = card_at(index)
    enter_context()  # since CUDA 12


def _attributes(card):
    return {
        "ComputeCapabilityMajor": card.compute_capability // 10,
        "ComputeCapabilityMinor": card.compute_capability % 10,
        "MultiProcessorCount": cards.PROCESSORS,
        "WarpSize": 32,
        "MaxThreadsPerBlock": 1024,
        "MaxThreadsPerMultiProcessor": 2048,
        "MaxSharedMemoryPerBlock": cards.MOST_SHARED_BYTES,
        "MaxGridDimX": 2**31 - 1,
        "UnifiedAddressing": 1,
    }


@api
def cudaDeviceGetAttribute(value: POINTER(c_int), attribute: c_int, index: c_int):
    name = _ATTRIBUTE_NAMES.get(attribute)
    value[0] = _attributes(card_at(index)).get(name, 0)


@api
def cudaGetDeviceProperties(address: Address, index: c_int):
    card, properties = card_at(index), runtime.cudaDeviceProp(address)
    properties.name = cards.NAME.encode().ljust(256, b"\0")
    properties.major, properties.minor = divmod(card.compute_capability, 10)
    properties.multiProcessorCount = cards.PROCESSORS
    properties.totalGlobalMem = card.memory_size
    properties.warpSize, properties.maxThreadsPerBlock = 32, 1024


@api
def cudaDeviceCanAccessPeer(result: POINTER(c_int), index: c_int, peer: c_int):
    result[0] = 0


@api
def cudaDeviceSynchronize():
    count("waits")
    streams.run_all(enter_context())
    streams.report_faults()


# Memory


@api
def cudaMalloc(result: POINTER(Address), size: c_size_t):
    count("device_mallocs")
    result[0] = memory.allocate(size, enter_context()) if size else 0


@api
def cudaHostAlloc(result: POINTER(Address), size: c_size_t, flags: c_uint):
    count("pinned_mallocs")
    enter_context()
    result[0] = memory.allocate(size, None) if size else 0


@api
def cudaFree(address: Address):
    """It waits for the device. Faults stay for a later wait, since a destructor could not report them."""
    enter_context()
    if address:
        count("frees")
        streams.run_all()
        memory.free(address)


@api
def cudaFreeHost(address: Address):
    cudaFree(address)


@api
def cudaMemGetInfo(free: POINTER(c_size_t), total: POINTER(c_size_t)):
    card = enter_context()
    free[0], total[0] = max(0, card.memory_size - card.used_bytes), card.memory_size


@api
def cudaPointerGetAttributes(result: Address, address: Address):
    attributes, block, types = (
        runtime.cudaPointerAttributes(result),
        memory.allocations.holding(address),
        runtime.cudaMemoryType,
    )
    if block is None:
        found = types.cudaMemoryTypeUnregistered, -2, 0, address
    elif block.card is None:
        found = types.cudaMemoryTypeHost, this_thread.card.index, address, address
    else:
        found = types.cudaMemoryTypeDevice, block.card.index, address, 0
    attributes.type, attributes.device, attributes.devicePointer, attributes.hostPointer = found


def _end_of_a_copy(address, size):
    """Where it lies: "device", "pinned" or "pageable"."""
    if memory.allocations.holding(address) is None:
        return "pageable"
    return "device" if memory.array_at(address, size).card else "pinned"


@api
def cudaMemcpyAsync(target: Address, source: Address, size: c_size_t, kind: c_int, handle: Handle):
    stream = streams.find(handle, enter_context())
    if size == 0:
        return
    origin, destination = _end_of_a_copy(source, size), _end_of_a_copy(target, size)
    direction = 2 * (origin == "device") + (destination == "device")  # as cudaMemcpyKind numbers them
    if kind not in (direction, runtime.cudaMemcpyKind.cudaMemcpyDefault):
        raise DeviceError(Code.InvalidValue, f"a copy of kind {kind} from {origin} to {destination} memory")
    if (origin == "device") != (destination == "device"):
        count("downloads" if origin == "device" else "uploads")
    if origin == "pageable":  # CUDA has read it when the call returns
        source = ctypes.string_at(source, size)
    submit = stream.copy_to_host if destination == "pageable" else stream.submit
    submit(lambda: ctypes.memmove(target, source, size))


@api
def cudaMemcpy(target: Address, source: Address, size: c_size_t, kind: c_int):
    cudaMemcpyAsync(target, source, size, kind, 0)
    if size and {_end_of_a_copy(source, size), _end_of_a_copy(target, size)} != {"device"}:
        streams.find(0).synchronize()


@api
def cudaMemcpyPeerAsync(target: Address, to: c_int, source: Address, start: c_int, size: c_size_t, handle: Handle):
    cudaMemcpyAsync(target, source, size, runtime.cudaMemcpyKind.cudaMemcpyDeviceToDevice, handle)


@api
def cudaMemsetAsync(address: Address, value: c_int, size: c_size_t, handle: Handle):
    stream = streams.find(handle, enter_context())
    if size:
        memory.array_on(stream.card, address, size)
        stream.submit(lambda: ctypes.memset(address, value, size))


@api
def cudaMemset(address: Address, value: c_int, size: c_size_t):
    cudaMemsetAsync(address, value, size, 0)


# Streams


@api
def cudaStreamCreateWithFlags(result: POINTER(Handle), flags: c_uint):
    result[0] = streams.create(enter_context(), blocking=not flags & _NON_BLOCKING)


@api
def cudaStreamCreateWithPriority(result: POINTER(Handle), flags: c_uint, priority: c_int):
    cudaStreamCreateWithFlags(result, flags)


@api
def cudaStreamDestroy(handle: Handle):
    """Its queued work still runs."""
    streams.destroy(handle)


@api
def cudaStreamGetFlags(handle: Handle, flags: POINTER(c_uint)):
    flags[0] = 0 if streams.find(handle).blocking else _NON_BLOCKING


@api
def cudaStreamIsCapturing(handle: Handle, status: POINTER(c_int)):
    status[0] = 0


def _stream(handle):
    """A default stream is that of the current card, and needs its context."""
    return streams.find(handle, enter_context() if streams.is_default(handle) else None)


@api
def cudaStreamSynchronize(handle: Handle):
    _stream(handle).synchronize()


@api
def cudaStreamQuery(handle: Handle):
    return Code.Success if _stream(handle).end().poll() else Code.NotReady


# Events


@dataclass
class _Event:
    card: cards.Card
    point: streams.Point | None = None
    time: float = 0


_events = {}
_event_handles = itertools.count(1)


@api
def cudaEventCreateWithFlags(result: POINTER(Handle), flags: c_uint):
    result[0] = next(_event_handles)
    _events[result[0]] = _Event(enter_context())


@api
def cudaEventDestroy(handle: Handle):
    del _events[handle]


@api
def cudaEventRecord(handle: Handle, stream_handle: Handle):
    event, stream = _events[handle], _stream(stream_handle)
    if stream.card is not event.card:
        raise DeviceError(Code.InvalidResourceHandle, "an event was recorded on another card's stream")
    event.point = stream.submit(lambda: setattr(event, "time", time.perf_counter()))


@api
def cudaEventQuery(handle: Handle):
    point = _events[handle].point
    return Code.Success if point is None or point.poll() else Code.NotReady


@api
def cudaEventSynchronize(handle: Handle):
    point = _events[handle].point
    if point and not point.is_reached():
        count("waits")
        point.reach()
    streams.report_faults()


@api
def cudaEventElapsedTime(milliseconds: POINTER(c_float), start: Handle, end: Handle):
    milliseconds[0] = 1000 * (_events[end].time - _events[start].time)


@api
def cudaStreamWaitEvent(stream_handle: Handle, handle: Handle, flags: c_uint):
    _stream(stream_handle).submit(after=_events[handle].point)
