"""CUDA's error codes, which the runtime and the driver share."""

from enum import IntEnum


class Code(IntEnum):
    """CuPy goes by these names too, so they are spelled as CUDA's."""

    Success = 0
    InvalidValue = 1
    MemoryAllocation = 2
    InvalidDevice = 101
    DeviceUninitialized = 201
    NoKernelImageForDevice = 209
    InvalidResourceHandle = 400
    SymbolNotFound = 500
    NotReady = 600
    IllegalAddress = 700
    NotSupported = 801
    Unknown = 999


class DeviceError(RuntimeError):
    """A failure that CUDA would report. CuPy raises it anew, as its own error with this text."""

    def __init__(self, code, text):
        super().__init__(text)
        self.code = code
