"""Turn a whole module into one C function, ``run(Thread*)``.

Its body is a switch over the places at which a thread can start or go on: the start of each
kernel, and the point after each wait and each call.
"""

import json
import re
from typing import NamedTuple

from . import arithmetic, control, syntax, transfers  # noqa: F401 (these register their instructions)
from .instruction import Instruction
from .names import Names, aligned

_TEMPLATE = """
#include "kernel.h"
const char description[] = {description};
void run(register Thread* t) {{
    register Register* r = t->registers;
    register void* p;
resume:
    switch (t->resume_at) {{
{body}
    }}
}}
"""


class _Callee(NamedTuple):
    """Where a device function finds its arguments, leaves its results, and keeps the place to return to."""

    results: list
    parameters: list
    return_to: str


class _Module:
    def __init__(self):
        self.names = Names()
        self.kernels = {}
        self.functions = {}
        self.threads_wait = False
        self._function = None
        self._places = 0

    def new_place(self):
        self._places += 1
        return self._places

    def label(self, name):
        return re.sub(r"\W", "_", f"{self._function.name}_{name}")

    def leave(self):
        if self._function.is_kernel:
            return "t->state = FINISHED; return;"
        return f"t->resume_at = {self.functions[self._function.name].return_to}.s32; goto resume;"

    def call(self, name, results, arguments):
        callee, place, find = self.functions[name], self.new_place(), self.names.find
        passed = zip(callee.parameters, arguments, strict=True)
        returned = zip(callee.results, results, strict=True)
        return " ".join(
            [
                *(_copy(theirs, find(ours), size) for (theirs, size), ours in passed),
                f"{callee.return_to}.s32 = {place}; goto start_{name}; case {place}:;",
                *(_copy(find(ours), theirs, size) for (theirs, size), ours in returned),
            ]
        )

    def statement(self, kind, text):
        """The C code of one statement."""
        if kind == "function":
            return self._start_function(syntax.function(text), is_external=".extern" in text)
        if kind == "label":
            return f"{self.label(text)}:;"
        if text == "{":
            self.names.open_scope()
        elif text == "}":
            self.names.close_scope()
        elif text.startswith(".reg"):
            self.names.declare_registers(text)
        elif text.startswith(".pragma") or not text:
            pass
        elif text.startswith("."):
            self.names.declare(syntax.variable(text))
        elif text.startswith("@"):
            condition, rest = text[1:].split(" ", 1)
            instruction = Instruction(rest, self)
            return f"if ({instruction.read(condition, 'pred')}) {{ {instruction.translate()} }}"
        else:
            return Instruction(text, self).translate()
        return ""

    def _start_function(self, function, is_external):
        if is_external:
            return ""
        if not function.is_kernel and function.name not in self.functions:
            self.functions[function.name] = _Callee(
                [(self.names.declare(result), result.size) for result in function.results],
                [(self.names.declare(parameter), parameter.size) for parameter in function.parameters],
                self.names.new_register(),
            )
        if not function.has_body:
            return ""
        self._function = function
        self.names.open_scope()
        if function.is_kernel:
            return self._start_kernel(function)
        callee = self.functions[function.name]
        places = callee.results + callee.parameters
        for variable, (address, _) in zip(function.results + function.parameters, places, strict=True):
            self.names.bind(variable.name, address)
        return f"start_{function.name}:;"

    def _start_kernel(self, function):
        offset, parameters = 0, []
        for parameter in function.parameters:
            self.names.bind(parameter.name, f"(t->arguments + {offset})")
            parameters.append((offset, parameter.size))
            offset += aligned(parameter.size)
        entry = self.new_place()
        self.kernels[function.name] = {"entry": entry, "parameters": parameters, "most_threads": function.most_threads}
        return f"case {entry}:;"


def _copy(target, source, size):
    return f"__builtin_memcpy((void*){target}, (void*){source}, {size});"


def translate(ptx):
    """C source that defines ``run``, and ``description``: JSON with all that a launch must know."""
    module = _Module()
    body = [module.statement(kind, text) for kind, text in syntax.statements(ptx)]
    description = {
        "kernels": module.kernels,
        "registers": module.names.registers,
        "local_bytes": module.names.local_bytes,
        "shared": module.names.shared,
        "variables": module.names.variables.hex(),
        "threads_wait": module.threads_wait,
    }
    return _TEMPLATE.format(description=json.dumps(json.dumps(description)), body="\n".join(filter(None, body)))
