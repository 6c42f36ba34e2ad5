"""Give each register and variable of a module its place."""

import re
import struct
from collections import ChainMap

from .syntax import UnknownPtxError, bits_of

ALIGNMENT = 16
GAP = 1024
"""Bytes left between shared variables, so that an index beyond one does not land in the next."""
DYNAMIC_SHARED_START = GAP
_STATIC_SHARED_START = 1 << 18  # beyond the most dynamic shared memory that a card has


def aligned(size, alignment=ALIGNMENT):
    return -(-size // alignment) * alignment


def integer(literal):
    """The bits of a PTX literal, or None if the text is not one."""
    if re.fullmatch(r"0[fFdD][0-9A-Fa-f]{8,16}", literal):
        return int(literal[2:], 16)
    if re.fullmatch(r"-?(0[xX][0-9A-Fa-f]+|\d+)U?", literal):
        return int(literal.removesuffix("U"), 0) % 2**64
    return None


class Names:
    """No function may call itself, so each one's registers and local variables can have fixed places."""

    def __init__(self):
        self.registers = 0
        self.local_bytes = 0
        self.variables = bytearray()  # the module's global and constant memory
        self.shared = []  # the start and size of each variable
        self._places = ChainMap()  # one dictionary for each open brace

    def open_scope(self):
        self._places = self._places.new_child()

    def close_scope(self):
        self._places = self._places.parents

    def new_register(self):
        self.registers += 1
        return f"r[{self.registers - 1}]"

    def declare_registers(self, text):
        """From ``.reg .b32 low, high`` or ``.reg .b32 %r<20>``."""
        for name, count in re.findall(r"([\w$%]+)(?:<(\d+)>)?\s*(?:,|$)", text):
            for own in [f"{name}{i}" for i in range(int(count))] if count else [name]:
                self._places[own] = self.new_register()

    def declare(self, variable):
        """Reserve its memory, and return its address as a C expression."""
        if variable.space == "shared":
            address = self._in_shared(variable.size)
        elif variable.space in ("local", "param"):
            address = f"(t->local + {self.local_bytes})"
            self.local_bytes += aligned(variable.size)
        else:
            address = f"(t->variables + {len(self.variables)})"
            self.variables += _initial_bytes(variable).ljust(aligned(variable.size), b"\0")
        self.bind(variable.name, address)
        return address

    def bind(self, name, address):
        self._places[name] = address

    def find(self, name):
        """A register or a variable's address, in C; or None."""
        return self._places.get(name)

    def _in_shared(self, size):
        if size == 0:  # `extern __shared__`, whose size the launch gives
            return str(DYNAMIC_SHARED_START)
        start = aligned(sum(self.shared[-1]), GAP) + GAP if self.shared else _STATIC_SHARED_START
        self.shared.append((start, size))
        return str(start)


def _initial_bytes(variable):
    values = [integer(value) for value in variable.values]
    if None in values:
        raise UnknownPtxError(f"{variable.name} = {variable.values}")
    return b"".join(struct.pack("<Q", value)[: bits_of(variable.type) // 8] for value in values)
