"""The only code that tells NumPy from CuPy."""

from ._arrays import BFLOAT16, HOST_ORIGIN, Array, Origin, is_float, locate, to_numpy
from ._base import Backend, Kernel
from ._host import HOST, Host
from ._select import select
from .lazy import lazy

__all__ = [
    "BFLOAT16",
    "HOST",
    "HOST_ORIGIN",
    "Array",
    "Backend",
    "Host",
    "Kernel",
    "Origin",
    "is_float",
    "lazy",
    "locate",
    "select",
    "to_numpy",
]
