"""Array code as machine code. A formula runs once on traced values, and a printer writes down what it did.

`Function` prints LLVM's language for the CPU's vector loops, and `Source` prints CUDA C++. Neither compiler is loaded
until something is compiled.
"""

from . import namespace as xp
from .llvm import Function, Variable
from .machine import Routine, register_bytes
from .recording import Recording
from .source import Source, c_type
from .values import Value

__all__ = ["Function", "Recording", "Routine", "Source", "Value", "Variable", "c_type", "register_bytes", "xp"]
