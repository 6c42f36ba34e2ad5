"""Array code on SIMD registers: run it once on symbols, and LLVM compiles what it did into a CPU loop.

Numba cannot take the array-API definitions, and its vectoriser leaves short rows scalar.
Importing this package loads LLVM, through Numba's llvmlite, but not Numba.
"""

from . import namespace as xp
from .function import Function, Variable
from .machine import Routine, register_bytes
from .values import Value

__all__ = ["Function", "Routine", "Value", "Variable", "register_bytes", "xp"]
