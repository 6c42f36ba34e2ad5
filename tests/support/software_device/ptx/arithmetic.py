"""Instructions that compute with numbers and bits. In the formulas, {0}, {1} and {2} are the sources."""

from .instruction import FLOATS, c_type, translates
from .syntax import UnknownPtxError

# {f} picks C's float function for float32. Approximate instructions give the exact value here.
_FLOAT_FORMULAS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "fma": "__builtin_fma{f}({0}, {1}, {2})",
    "mad": "__builtin_fma{f}({0}, {1}, {2})",
    "abs": "__builtin_fabs{f}({0})",
    "neg": "-({0})",
    "min": "minimum({0}, {1})",
    "max": "maximum({0}, {1})",
    "copysign": "__builtin_copysign{f}({1}, {0})",
    "rcp": "1 / {0}",
    "sqrt": "__builtin_sqrt{f}({0})",
    "rsqrt": "1 / __builtin_sqrt({0})",
    "ex2": "__builtin_exp2({0})",
    "lg2": "__builtin_log2({0})",
    "sin": "__builtin_sin({0})",
    "cos": "__builtin_cos({0})",
    "tanh": "__builtin_tanh({0})",
}
# A division that would trap on the CPU gives some value on a card.
_INTEGER_FORMULAS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "div": "{1} ? (s128){0} / {1} : -1",
    "rem": "{1} ? (s128){0} % {1} : -1",
    "abs": "{0} < 0 ? -{0} : {0}",
    "neg": "-{0}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "cnot": "!{0}",
    "prmt": "permuted({0}, {1}, {2})",
    "lop3": "looked_up({0}, {1}, {2}, {3})",
    "brev": "reversed({0}, {bits})",
}
_ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_COMPARISONS = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _ORDERS.items()},
    **{f"{name}u": f"{{0}} {sign} {{1}} || __builtin_isunordered({{0}}, {{1}})" for name, sign in _ORDERS.items()},
    "ne": "{0} < {1} || {0} > {1}",  # unlike C's, it is false for NaN
    "lo": "{0} < {1}",
    "ls": "{0} <= {1}",
    "hi": "{0} > {1}",
    "hs": "{0} >= {1}",
    "nan": "__builtin_isunordered({0}, {1})",
    "num": "!__builtin_isunordered({0}, {1})",
}
_CONNECTIVES = {"and": "&", "or": "|", "xor": "^"}
_CLASSES = {
    "finite": "__builtin_isfinite({0})",
    "infinite": "__builtin_isinf({0})",
    "number": "!__builtin_isnan({0})",
    "notanumber": "__builtin_isnan({0})",
}
_TO_WHOLE = {"rni": "nearbyint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@translates(
    *_FLOAT_FORMULAS, *_INTEGER_FORMULAS, "addc", "subc", "madc",
    modifiers="rn rz rm rp ftz sat approx full NaN lo hi wide cc",
)  # fmt: skip
def formula(i):
    if i.type in FLOATS:
        return _float_formula(i)
    if i.has("sat"):
        raise UnknownPtxError(i.text)
    if i.has("cc") or i.opcode in ("addc", "subc", "madc"):
        return _with_carry(i)
    if i.opcode in ("mul", "mad"):
        type = f"{i.type[0]}{2 * i.bits}" if i.has("wide") else i.type
        return i.write(f"{_product(i)} + {i.read(3, type)}" if i.opcode == "mad" else _product(i), type)
    return i.write(_INTEGER_FORMULAS[i.opcode].format(*i.sources(), bits=i.bits))


def _float_formula(i):
    sources = i.sources()
    if i.opcode in ("min", "max") and len(sources) > 2:
        raise UnknownPtxError(i.text)
    value = _FLOAT_FORMULAS[i.opcode].format(*sources, f="f" if i.type == "f32" else "")
    if i.has("NaN"):
        value = f'__builtin_isunordered({sources[0]}, {sources[1]}) ? __builtin_nan("") : {value}'
    return i.rounded(i.write(_saturated(i, value)))


def _saturated(i, value):
    return f"minimum(maximum({value}, 0), 1)" if i.has("sat") else value


def _product(i):
    if i.has("lo"):
        return f"{i.read(1)} * {i.read(2)}"
    whole = f"({i.type[0]}{2 * i.bits}){i.read(1)} * {i.read(2)}"
    return f"({whole} >> {i.bits})" if i.has("hi") else whole


def _with_carry(i):
    unsigned, sign = f"u{i.bits}", "-" if i.opcode.startswith("sub") else "+"
    first = _product(i) if i.opcode.startswith("mad") else i.read(1)
    total = f"(u128)({unsigned})({first}) {sign} {i.read(i.operands[-1], unsigned)}"
    if i.opcode.endswith("c"):
        total += f" {sign} t->carry"
    keep_carry = f"t->carry = total >> {i.bits} & 1;" if i.has("cc") else ""
    return f"{{ u128 total = {total}; {keep_carry} {i.write('total')} }}"


@translates("shl", "shr")
def shift(i):
    """Unlike C, PTX defines a shift by more than the width."""
    x, by = i.read(1), i.read(2, "u32")
    if i.opcode == "shl":
        return i.write(f"{by} >= {i.bits} ? 0 : {x} << {by}")
    return i.write(f"{by} >= {i.bits} ? -({x} < 0) : {x} >> {by}")


@translates("shf", modifiers="l r wrap clamp")
def funnel_shift(i):
    low, high, by = i.sources()
    by = f"({by} & 31)" if i.has("wrap") else f"({by} > 32 ? 32 : {by})"
    both = f"((u64){high} << 32 | {low})"
    return i.write(f"{both} << {by} >> 32" if i.has("l") else f"{both} >> {by}")


@translates("popc")
def count_ones(i):
    return i.write(f"__builtin_popcountll({i.read(1)})", "u32")


@translates("clz", "bfind", modifiers="shiftamt")
def find_highest_bit(i):
    x = i.read(1)
    if i.type[0] == "s":
        x = f"({x} < 0 ? ~{x} : {x})"
    zeros = f"(__builtin_clzll({x}) - {64 - i.bits})"
    if i.opcode == "clz":
        return i.write(f"{x} ? {zeros} : {i.bits}", "u32")
    position = zeros if i.has("shiftamt") else f"{i.bits - 1} - {zeros}"
    return i.write(f"{x} ? {position} : -1", "u32")


@translates("bfe")
def extract_field(i):
    return i.write(f"field_of({i.read(1)}, {i.read(2, 'u8')}, {i.read(3, 'u8')}, {i.bits}, {int(i.type[0] == 's')})")


@translates("bfi")
def insert_field(i):
    return i.write(f"with_field({i.read(1)}, {i.read(2)}, {i.read(3, 'u8')}, {i.read(4, 'u8')})")


@translates("setp", "set", modifiers=" ".join([*_COMPARISONS, *_CONNECTIVES, "ftz"]))
def compare(i):
    holds = f"({i.choose(_COMPARISONS).format(i.read(1), i.read(2))})"
    combined = f" {connective} {i.read(3, 'pred')}" if (connective := i.choose(_CONNECTIVES)) else ""
    if i.opcode == "set":
        type = i.types[0] if i.half is None or i.types[0] in FLOATS else "u16"
        return i.write(f"({holds}{combined}) ? {1 if type in FLOATS else -1} : 0", type)
    targets = i.operands[0].split("|")
    if i.half is not None or len(targets) == 1:
        return i.write(holds + combined, "pred", to=targets[i.half or 0])
    writes = i.write("yes", "pred", to=targets[0]) + i.write("no", "pred", to=targets[1])
    return f"{{ int yes = {holds}{combined}, no = !{holds}{combined}; {writes} }}"


@translates("testp", modifiers=" ".join(_CLASSES))
def classify(i):
    return i.write(f"({i.choose(_CLASSES).format(i.read(1))}) != 0", "pred")


@translates("selp")
def select(i):
    bits = f"b{i.bits}"
    return i.write(f"{i.read(3, 'pred')} ? {i.read(1, bits)} : {i.read(2, bits)}", bits)


@translates("cvt", modifiers=" ".join([*_TO_WHOLE, "rn rz rm rp ftz sat satfinite"]))
def convert(i):
    target, source = i.types
    if target.endswith("x2"):
        return _convert_pair(i, target.removesuffix("x2"), source)
    value = i.read(1, source)
    if to_whole := i.choose(_TO_WHOLE):
        value = f"__builtin_{to_whole}({value})"
    if target in FLOATS:
        return i.rounded(i.write(_finite(i, target, _saturated(i, value)), target))
    if source in FLOATS:
        bits = int(target[1:])
        for_nan = 1 << bits - 1 if source == "f64" or bits == 64 else 0
        value = f"to_integer({value}, {bits}, {int(target[0] == 's')}, {for_nan}ull)"
    elif i.has("sat"):
        raise UnknownPtxError(i.text)
    return i.write(f"({c_type(target)}){value}", "b64")  # the register may be wider than the type


def _finite(i, type, value):
    return f"finite_in({type.upper()}, {value})" if i.has("satfinite") else value


def _convert_pair(i, target, source):
    if source.endswith("x2"):
        source = source.removesuffix("x2")
        width = int(c_type(source)[1:])
        low, high = (f"decoded({source.upper()}, {i.read(1, 'b32')} >> {shift})" for shift in (0, width))
    else:
        high, low = i.read(1, source), i.read(2, source)
    low, high = (f"encoded({target.upper()}, {_finite(i, target, value)})" for value in (low, high))
    return i.rounded(i.write(f"{high} << {c_type(target)[1:]} | {low}", "b32"))
