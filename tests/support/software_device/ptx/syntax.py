"""Split PTX text into its statements."""

import re
from typing import NamedTuple

_STATEMENT = re.compile(
    r"""\s*(?:
        (?P<brace>[{}])
      | (?P<label>[\w$]+):(?!:)
      | \.(?:version|target|address_size|loc|file)\b.*
      | (?P<function>(?:\.(?:visible|weak|extern)\s+)*\.(?:entry|func)[^{;]*[{;])
      | (?P<other>[^;]*);
    )""",
    re.VERBOSE,
)
_FUNCTION = re.compile(r"\.(entry|func)\s*(?:\((.*?)\))?\s*([\w$]+)\s*(?:\((.*?)\))?", re.DOTALL)
_VARIABLE = re.compile(r"([\w$%]+)\s*(?:\[(\d*)\])?\s*(?:=\s*(.*))?$", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")
TYPE = re.compile(r"pred|[usb](?:8|16|32|64)|f32|f64|(?:[us]16|b?f16|e4m3|e5m2)(?:x2)?")


class UnknownPtxError(NotImplementedError):
    def __init__(self, text):
        super().__init__(f"the software device cannot translate `{text}`: add it in {__package__.replace('.', '/')}")


class Variable(NamedTuple):
    space: str
    name: str
    type: str
    size: int
    values: list[str]


class Function(NamedTuple):
    name: str
    is_kernel: bool
    has_body: bool
    results: list[Variable]
    parameters: list[Variable]
    most_threads: int


def bits_of(type):
    if type.endswith("x2"):
        return 2 * bits_of(type.removesuffix("x2"))
    return 8 if type in ("pred", "e4m3", "e5m2") else int(type.lstrip("usbf"))


def split(operands):
    """At the commas outside brackets."""
    return [operand.strip() for operand in _OPERAND.findall(operands)]


def items(operand):
    """The members of ``{a, b}`` or ``(a, b)``, or else the operand alone."""
    return split(operand[1:-1]) if operand[0] in "{(" else [operand]


def statements(ptx):
    """Yield (kind, text), where the kinds are the groups of `_STATEMENT`."""
    for match in _STATEMENT.finditer(re.sub(r"//.*", "", ptx).strip()):
        if match.lastgroup:
            yield match.lastgroup, " ".join(match[match.lastgroup].split())


def variable(text):
    """From a declaration such as ``.shared .align 4 .b8 tally[1024]``."""
    words = re.findall(r"\.(\w+)", text.partition("=")[0])
    space = next((word for word in words if word in ("global", "const", "shared", "local", "param")), None)
    type = next(filter(TYPE.fullmatch, words), None)
    if not (space and type):
        raise UnknownPtxError(text)
    name, length, values = _VARIABLE.search(text).groups()
    count = 1 if length is None else int(length or 0)
    return Variable(space, name, type, count * bits_of(type) // 8, items(values) if values else [])


def function(text):
    kind, results, name, parameters = _FUNCTION.search(text).groups(default="")
    limit = re.search(r"\.maxntid (\d+)", text)
    return Function(
        name,
        is_kernel=kind == "entry",
        has_body=text.endswith("{"),
        results=[variable(declaration) for declaration in split(results)],
        parameters=[variable(declaration) for declaration in split(parameters)],
        most_threads=int(limit[1]) if limit else 1024,
    )
