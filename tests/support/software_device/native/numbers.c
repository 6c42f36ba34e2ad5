// The arithmetic of PTX that C lacks.
#include <fenv.h>
#include <math.h>

#include "kernel.h"

static const struct {
    int mantissa_bits, bias;
    u32 sign, infinity;
    double largest;
} FORMATS[] = {
    [F16] = {10, 15, 0x8000, 0x7c00, 65504},
    [BF16] = {7, 127, 0x8000, 0x7f80, 0x1.fep127},
    [E4M3] = {3, 7, 0x80, 0x7f, 448},  // it has no infinity: the code after its largest number is NaN
    [E5M2] = {2, 15, 0x80, 0x7c, 57344},
};

void round_in(Rounding direction) {
    static const int MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    fesetround(MODES[direction]);
}

double decoded(Format format, u32 bits) {
    const __auto_type f = FORMATS[format];
    const u32 magnitude = bits & (f.sign - 1), one = 1u << f.mantissa_bits;
    const int exponent = magnitude >> f.mantissa_bits;
    double x;
    if (magnitude >= f.infinity)
        x = magnitude == f.infinity && format != E4M3 ? INFINITY : NAN;
    else if (exponent == 0)
        x = ldexp(magnitude, 1 - f.bias - f.mantissa_bits);
    else
        x = ldexp(one + magnitude % one, exponent - f.bias - f.mantissa_bits);
    return bits & f.sign ? -x : x;
}

// Rounds in the direction that round_in has set.
u32 encoded(Format format, double x) {
    const __auto_type f = FORMATS[format];
    const u32 sign = signbit(x) ? f.sign : 0;
    if (isnan(x)) return f.sign - 1;
    if (isinf(x)) return sign | f.infinity;
    const int exponent = fmax(logb(x), 1 - f.bias);
    const u64 steps = fabs(nearbyint(ldexp(x, f.mantissa_bits - exponent)));
    const u64 magnitude = ((u64)(exponent + f.bias - 1) << f.mantissa_bits) + steps;
    if (magnitude < f.infinity) return sign | magnitude;
    const int rounds_inward = fegetround() == FE_TOWARDZERO || fegetround() == (sign ? FE_UPWARD : FE_DOWNWARD);
    return sign | (f.infinity - rounds_inward);
}

double finite_in(Format format, double x) { return fabs(x) > FORMATS[format].largest ? copysign(FORMATS[format].largest, x) : x; }

float flushed(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }

// NaN loses to any number, and -0 is below +0.
double minimum(double a, double b) { return isnan(b) || a < b || (a == b && signbit(a)) ? a : b; }
double maximum(double a, double b) { return isnan(b) || a > b || (a == b && !signbit(a)) ? a : b; }

// A whole number, clamped to the integer type's range.
u64 to_integer(double x, int bits, int is_signed, u64 for_nan) {
    const u64 largest = ~0ull >> (64 - bits + is_signed);
    if (isnan(x)) return for_nan;
    if (x >= largest) return largest;
    if (!is_signed) return x > 0 ? (u64)x : 0;
    return x < -(double)largest ? ~largest : (u64)(s64)x;
}

// prmt: each four bits of `selectors` pick one of eight bytes, or that byte's sign.
u32 permuted(u32 a, u32 b, u32 selectors) {
    const Register from = {.u64 = (u64)b << 32 | a};
    Register to;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        const s8 byte = from.bytes[selectors & 7];
        to.bytes[i] = selectors & 8 ? byte >> 7 : byte;
    }
    return to.u32;
}

// lop3: `table` is the truth table of any function of three bits.
u32 looked_up(u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
    for (int row = 0; row < 8; row++)
        if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

u64 reversed(u64 x, int bits) {
    u64 result = 0;
    for (int i = 0; i < bits; i++) result = result << 1 | (x >> i & 1);
    return result;
}

// bfe. A signed `x` comes extended to 64 bits, so the bits above its own repeat its sign.
u64 field_of(u64 x, int start, int length, int bits, int is_signed) {
    if (length == 0) return 0;
    if (start >= bits) return is_signed ? (s64)x >> 63 : 0;
    if (start + length > bits) length = bits - start;
    const u64 on_top = x << (64 - start - length);
    return is_signed ? (u64)((s64)on_top >> (64 - length)) : on_top >> (64 - length);
}

// bfi
u64 with_field(u64 field, u64 x, int start, int length) {
    if (start >= 64) return x;
    const u64 mask = (length >= 64 ? ~0ull : (1ull << length) - 1) << start;
    return (x & ~mask) | (field << start & mask);
}
