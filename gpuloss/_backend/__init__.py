"""The only code that tells NumPy from CuPy."""

from ._arrays import HOST_ORIGIN, Array, Origin, bfloat16, is_bfloat16, is_float, locate, to_numpy
from ._base import Backend, Kernel, Macros
from ._host import HOST, Host
from ._select import select
from .lazy import lazy

__all__ = [
    "HOST",
    "HOST_ORIGIN",
    "Array",
    "Backend",
    "Host",
    "Kernel",
    "Macros",
    "Origin",
    "bfloat16",
    "is_bfloat16",
    "is_float",
    "lazy",
    "locate",
    "select",
    "to_numpy",
]
