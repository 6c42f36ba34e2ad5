"""One PTX instruction, and its operands as C expressions. In the C code, `t` is the thread and `r` its registers."""

import re

from .names import integer
from .syntax import TYPE, UnknownPtxError, bits_of, split

SMALL_FLOATS = ("f16", "bf16", "e4m3", "e5m2")
FLOATS = ("f32", "f64", *SMALL_FLOATS)
_ROUNDINGS = {"rz": "TO_ZERO", "rm": "DOWNWARD", "rp": "UPWARD"}
_SPECIAL_REGISTERS = {
    **{f"%{name}.{axis}": f"t->{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"},
    "%laneid": "t->laneid",
    "%warpid": "t->warpid",
    "%lanemask_eq": "(1u << t->laneid)",
    "%lanemask_lt": "((1u << t->laneid) - 1)",
    "%lanemask_le": "((2u << t->laneid) - 1)",
    "%lanemask_gt": "(~1u << t->laneid)",
    "%lanemask_ge": "(~0u << t->laneid)",
    "WARP_SZ": "32",
}

TRANSLATORS = {}
"""For each opcode, a function from an `Instruction` to C statements."""


def translates(*opcodes, modifiers=""):
    """Register a translator. Any modifier that it does not list is an error, so that none is ignored by accident."""

    def register(translator):
        for opcode in opcodes:
            TRANSLATORS[opcode] = translator, set(modifiers.split())
        return translator

    return register


def c_type(type):
    """The C type, and member of `Register`, that holds a PTX type."""
    if type in ("f32", "f64") or type[0] == "s":
        return type
    return f"u{bits_of(type)}"


class Instruction:
    """Such as ``add.rn.f32 %f3, %f1, %f2``. Operand 0 is usually the destination."""

    def __init__(self, text, module):
        self.text, self.module = text, module
        name, operands = re.match(r"([\w.:]+)\s*(.*)", text).groups()
        self.opcode, *words = name.split(".")
        self.types = [word for word in words if TYPE.fullmatch(word)]
        # What follows "::" only refines a hint, as in "shared::cta" and "L1::no_allocate".
        self.modifiers = [word.partition("::")[0] for word in words if word not in self.types]
        self.operands = split(operands)
        self.half = None  # which half of each register is meant, for a packed type such as f16x2

    @property
    def type(self):
        return self.types[-1]

    @property
    def bits(self):
        return bits_of(self.type)

    def has(self, modifier):
        return modifier in self.modifiers

    def choose(self, table, default=None):
        """The entry of `table` whose key is among the modifiers."""
        return next((table[word] for word in self.modifiers if word in table), default)

    def translate(self):
        translator, known = TRANSLATORS.get(self.opcode, (None, set()))
        if translator is None or not known.issuperset(self.modifiers):
            raise UnknownPtxError(self.text)
        if self.opcode == "cvt" or not any(type.endswith("x2") for type in self.types):
            return translator(self)
        self.types = [type.removesuffix("x2") for type in self.types]
        halves = []
        for self.half in (0, 1):
            halves.append(translator(self))
        return " ".join(halves)

    def read(self, operand, type=None):
        """The value of an operand, given by its position or its text."""
        text = self.operands[operand] if isinstance(operand, int) else operand
        type = type or self.type
        if text[0] == "!":
            return f"!{self.read(text[1:], type)}"
        if type in SMALL_FLOATS:
            return self._flushed(f"decoded({type.upper()}, {self.read(text, c_type(type))})", type)
        place = self.module.names.find(text)
        if place and place.startswith("r["):
            return self._flushed(self._member(place, type), type)
        if type in FLOATS and re.fullmatch(r"-?\d+\.\d*", text):
            return text
        if type in FLOATS:
            return self._flushed(f"(Register){{.u64 = {self._constant(text)}}}.{type}", type)
        if type == "pred":
            return f"({self._constant(text)} != 0)"
        return f"({c_type(type)}){self._constant(text)}"

    def sources(self):
        return [self.read(operand) for operand in self.operands[1:]]

    def write(self, value, type=None, to=None):
        """Assign to operand 0, or to the register `to`."""
        to, type = to or self.operands[0], type or self.type
        if to == "_":
            return ""
        if (register := self.module.names.find(to)) is None:
            raise UnknownPtxError(self.text)
        if type in SMALL_FLOATS:
            value = f"encoded({type.upper()}, {value})"
        elif type == "pred":
            value = f"({value}) & 1"
        return f"{self._member(register, type)} = {self._flushed(value, type)};"

    def rounded(self, statements):
        """Run them in the rounding direction that the instruction names."""
        direction = self.choose(_ROUNDINGS)
        return f"round_in({direction}); {statements} round_in(NEAREST);" if direction else statements

    def _member(self, register, type):
        if self.half is None or type == "pred":
            return f"{register}.{c_type(type)}"
        return f"(({c_type(type)}*){register}.halves)[{self.half}]"

    def _flushed(self, value, type):
        if self.has("ftz") and self.type == "f16" and self.opcode != "cvt":
            raise UnknownPtxError(self.text)
        return f"flushed({value})" if type == "f32" and self.has("ftz") else value

    def _constant(self, text):
        """A literal, a special register, or the address of a variable."""
        if "+" in text:
            return f"({' + '.join(self._constant(part.strip()) for part in text.split('+'))})"
        if (number := integer(text)) is not None:
            return f"{number}ull"
        if found := _SPECIAL_REGISTERS.get(text) or self.module.names.find(text):
            return found
        raise UnknownPtxError(self.text)
