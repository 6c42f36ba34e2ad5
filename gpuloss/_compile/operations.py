"""Every operation that a traced value knows, and how each printer spells it."""

from typing import NamedTuple

SERIES = "series"
"""LLVM has no vector form of the function, so the one of the same name in `series` stands in."""


class Operation(NamedTuple):
    """The last three are LLVM's instructions, or after an "@" its intrinsics; None where a dtype has none."""

    cuda: str
    floats: str | None
    signed: str | None = None
    unsigned: str | None = None


def _comparison(sign: str, code: str) -> Operation:
    return Operation(f"{{}} {sign} {{}}", f"fcmp o{code}", f"icmp s{code}", f"icmp u{code}")


COMPARISONS = {
    "less": _comparison("<", "lt"),
    "less_equal": _comparison("<=", "le"),
    "greater": _comparison(">", "gt"),
    "greater_equal": _comparison(">=", "ge"),
    "equal": Operation("{} == {}", "fcmp oeq", "icmp eq", "icmp eq"),
    "not_equal": Operation("{} != {}", "fcmp une", "icmp ne", "icmp ne"),
}

# The names are the array API's, but for the last three. `namespace` builds its other functions from these.
OPERATIONS = COMPARISONS | {
    "add": Operation("{} + {}", "fadd", "add", "add"),
    "subtract": Operation("{} - {}", "fsub", "sub", "sub"),
    "multiply": Operation("{} * {}", "fmul", "mul", "mul"),
    "divide": Operation("{} / {}", "fdiv"),
    "negative": Operation("-{}", "fneg"),
    "bitwise_and": Operation("{} & {}", None, "and", "and"),
    "bitwise_or": Operation("{} | {}", None, "or", "or"),
    "bitwise_xor": Operation("{} ^ {}", None, "xor", "xor"),
    "bitwise_left_shift": Operation("{} << {}", None, "shl", "shl"),
    "bitwise_right_shift": Operation("{} >> {}", None, "ashr", "lshr"),
    "remainder": Operation("{} % {}", None, None, "urem"),
    "where": Operation("{} ? {} : {}", "select", "select", "select"),
    "abs": Operation("fabs({})", "@fabs"),
    "floor": Operation("floor({})", "@floor"),
    "sqrt": Operation("sqrt({})", "@sqrt"),
    "exp": Operation("exp({})", SERIES),
    "expm1": Operation("expm1({})", SERIES),
    "log": Operation("log({})", SERIES),
    "log1p": Operation("log1p({})", SERIES),
    "multiply_add": Operation("fma({}, {}, {})", "@fmuladd"),
    "log1p_of_share": Operation("log1p({})", SERIES),
    "decay": Operation("decay({})", SERIES),
}


def instruction(name: str, kind: str) -> str:
    """LLVM's spelling for a dtype of this kind. No printer takes an operation that has none."""
    operation = OPERATIONS[name]
    found = {"f": operation.floats, "i": operation.signed}.get(kind, operation.unsigned)
    if found is None:
        raise TypeError(f"{name} is not defined for {'floats' if kind == 'f' else 'these integers'} in a formula")
    return found
