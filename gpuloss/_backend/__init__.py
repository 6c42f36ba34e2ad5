"""The only code that tells NumPy from CuPy."""

from .arrays import HOST_ORIGIN, Array, Origin, bfloat16, is_bfloat16, is_float, locate, to_numpy
from .base import Backend, Kernel, Macros
from .host import HOST, Host
from .lazy import lazy
from .selection import select
