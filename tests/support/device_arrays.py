"""NumPy arrays that are as particular as CuPy's: they refuse to mix with host arrays."""

import functools
import inspect
from contextlib import suppress

import numpy as np


def refuse_host(*values):
    for value in values:
        if isinstance(value, list | tuple):
            refuse_host(*value)
        elif type(value) is np.ndarray and value.ndim:
            raise TypeError("a host array was used in an operation on the device")


def on_host(value):
    if isinstance(value, list | tuple):
        return [on_host(item) for item in value] if isinstance(value, list) else tuple(map(on_host, value))
    return value.view(np.ndarray) if isinstance(value, DeviceArray) else value


def on_device(value):
    """As in CuPy, a reduction gives an array with no axes, not a scalar."""
    if isinstance(value, tuple):
        return tuple(map(on_device, value))
    return np.asarray(value).view(DeviceArray) if isinstance(value, np.ndarray | np.generic) else value


def _run(function, arguments, options):
    return on_device(function(*on_host(arguments), **{name: on_host(value) for name, value in options.items()}))


class DeviceArray(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        refuse_host(*arguments, options.get("out"))
        return _run(getattr(ufunc, method), arguments, options)

    def __getitem__(self, key):
        return on_device(on_host(self)[on_host(key)])

    def __setitem__(self, key, value):
        refuse_host(value)
        on_host(self)[on_host(key)] = on_host(value)


@functools.cache
def _cupy_namespace():
    with suppress(ImportError):
        from array_api_compat import cupy

        return cupy


class Namespace:
    """NumPy's functions, called only in ways that CuPy's take, where that is installed."""

    def __getattr__(self, name):
        function, theirs = getattr(np, name), getattr(_cupy_namespace() or np, name)
        if isinstance(function, type) or not callable(function):
            return function

        def call(*arguments, **options):
            if inspect.isfunction(theirs):
                inspect.signature(theirs).bind(*arguments, **options)
            if name != "asarray":
                refuse_host(*arguments)
            return _run(function, arguments, options)

        return call
