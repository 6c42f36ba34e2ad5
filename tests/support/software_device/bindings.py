"""Put Python functions in the place of CUDA's C functions.

CuPy 14.3 calls CUDA and cuBLAS through Cython modules of other packages, and copies their tables
of function pointers when it is imported. We rewrite the tables before that.
"""

import ctypes
import importlib
import inspect
import sys
import threading
import traceback

from .cards import exclusively
from .errors import Code, DeviceError
from .streams import faults

_TABLES = ("cuda.bindings.cyruntime", "cuda.bindings.cydriver", "nvmath.bindings.cycublas")
_callbacks = {}


class _LastError(threading.local):
    text = ctypes.create_string_buffer(b"no error")


last_error = _LastError()


def _callback(function, result, parameters):
    callback = ctypes.CFUNCTYPE(result, *parameters)(function)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))  # CuPy still frees memory while Python shuts down
    return callback


def _parameter_types(function):
    return [parameter.annotation for parameter in inspect.signature(function).parameters.values()]


def _with_status(function):
    def call(*arguments, is_finalizing=sys.is_finalizing):
        if is_finalizing():
            return 0
        try:
            with exclusively():
                return function(*arguments) or Code.Success
        except DeviceError as error:
            code, text = error.code, str(error)
        except KeyboardInterrupt as interruption:
            faults.append(interruption)  # so that it stops the whole run, at the end of this test
            code, text = Code.Unknown, "interrupted"
        except BaseException:  # nothing can be raised through C
            code, text = Code.Unknown, traceback.format_exc()
        last_error.text = ctypes.create_string_buffer(text.encode())
        return code

    return call


def register(name, function, parameter_types):
    """Stand in for a C function that gives a status: success, unless `function` returns another or raises."""
    _callbacks[name] = _callback(_with_status(function), ctypes.c_int, parameter_types)


def api(function):
    """Register a function under its own name. Its parameters are annotated with their C types."""
    register(function.__name__, function, _parameter_types(function))
    return function


def text_api(function):
    """The same for a C function that returns a string."""
    _callbacks[function.__name__] = _callback(function, ctypes.c_void_p, _parameter_types(function))
    return function


def _missing(name):
    def refuse():
        raise DeviceError(Code.NotSupported, f"the software device lacks {name}: add it in {__package__}")

    return _callback(_with_status(refuse), ctypes.c_int, [])


class _Library(ctypes.CDLL):
    """gpuloss asks the driver for devices before it imports CuPy, and gets ours. NVRTC would crash on it."""

    def __init__(self, name, *arguments, **options):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if name == "libcuda.so.1" and caller.startswith("gpuloss."):
            super().__init__(None)
            vars(self).update(_callbacks)
        else:
            super().__init__(name, *arguments, **options)


def install():
    ctypes.CDLL = _Library
    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    for table in _TABLES:
        for name, capsule in importlib.import_module(table).__pyx_capi__.items():
            if name.startswith("cu"):
                set_pointer(capsule, ctypes.cast(_callbacks.get(name) or _missing(name), ctypes.c_void_p))
