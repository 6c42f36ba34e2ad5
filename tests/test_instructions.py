"""CUDA's operations give NumPy's values. On the software device this tests the translator; on a card, these tests."""

import ml_dtypes
import numpy as np
import pytest

pytestmark = pytest.mark.device

RNG = np.random.default_rng(0)
LANE = np.arange(64) % 32
A, B, C = RNG.integers(2**32, size=(3, 64), dtype=np.uint32)
A[:3] = 0, 2**31, 2**32 - 1
X, Y = (RNG.normal(size=(2, 64)) * 10.0 ** RNG.integers(-7, 6, size=(2, 64))).astype(np.float32)
X[:7] = 0, -0.0, 2.5, -3.5, 65520, np.inf, -3e9

SOURCE = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
constexpr unsigned ALL = ~0u;
__noinline__ __device__ unsigned swapped(unsigned x) { return __shfl_xor_sync(ALL, x, 1); }
__device__ unsigned majority(unsigned a, unsigned b, unsigned c) {
    asm("lop3.b32 %0, %0, %1, %2, 0xE8;" : "+r"(a) : "r"(b), "r"(c));
    return a;
}
__constant__ double TABLE[] = {0.5, -2, 7};
extern "C" __global__ void trial(double* out, unsigned* as, unsigned* bs, unsigned* cs, float* xs, float* ys) {
    const int i = threadIdx.x;
    const unsigned a = as[i], b = bs[i], c = cs[i];
    const float x = xs[i], y = ys[i];
    BODY
}
"""


def warps(reduce, values):
    return np.repeat(reduce(values.reshape(2, 32), axis=1), 32)


def towards(direction, exact, dtype):
    """Round to `dtype` in the direction of an infinity."""
    nearest = exact.astype(dtype)
    is_short = nearest < exact if direction > 0 else nearest > exact
    return np.where(is_short, np.nextafter(nearest, dtype(direction * np.inf)), nearest)


def fp8(dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    return np.clip(X, -largest, largest).astype(dtype)


@np.errstate(all="ignore")
def expectations():
    wide, signed = A.astype(object), A.view(np.int32)
    half_x, half_y = X.astype(np.float16), Y.astype(np.float16)
    brain_x, brain_y = X.astype(ml_dtypes.bfloat16), Y.astype(ml_dtypes.bfloat16)
    halves = "__floats2half2_rn(x, y), __floats2half2_rn(y, y)"
    brains = "__floats2bfloat162_rn(x, y), __floats2bfloat162_rn(y, y)"
    return {
        "__popc(a)": np.bitwise_count(A),
        "__clz(a >> i % 32)": [32 - int(a).bit_length() for a in A >> LANE],
        "__brev(a)": [int(f"{a:032b}"[::-1], 2) for a in A],
        "__byte_perm(a, b, 0x0123)": A.byteswap(),
        "__funnelshift_r(a, b, 8)": A >> 8 | B << 24,
        "__umulhi(a, b)": wide * B >> 32,
        "__umul64hi(a * 0x100000001ull, b * 0x10000ull)": wide * 0x100000001 * B * 0x10000 >> 64,
        "int(a) / (int(b % 7) + 1)": np.trunc(signed / (B % 7 + 1)),
        "(signed char)(a >> 5)": (A >> 5).astype(np.int8),
        "majority(a, b, c)": A & B | A & C | B & C,
        "TABLE[a % 3]": np.array([0.5, -2, 7])[A % 3],
        "__float2int_rn(x)": np.clip(np.rint(X.astype(float)), -(2**31), 2**31 - 1),
        "__float2uint_rz(x)": np.clip(np.trunc(X.astype(float)), 0, 2**32 - 1),
        "__fmul_rd(x, y)": towards(-1, X.astype(float) * Y, np.float32),
        "__uint2float_ru(a)": towards(1, A.astype(float), np.float32),
        "fmaxf(x * 0, y)": np.fmax(X * 0, Y),
        "__saturatef(x)": np.clip(X, 0, 1),
        "float(__float2half(x))": half_x,
        "float(__float2half_rd(x))": towards(-1, X, np.float16),
        "float(__float2bfloat16(x))": brain_x,
        "float(__nv_fp8_e4m3(x))": fp8(ml_dtypes.float8_e4m3fn),
        "float(__nv_fp8_e5m2(x))": fp8(ml_dtypes.float8_e5m2),
        f"__low2float(__hadd2({halves}))": half_x + half_y,
        f"__high2float(__hmul2({halves}))": half_y * half_y,
        f"__low2float(__hgt2({halves}))": half_x > half_y,
        f"__low2float(__hmax2({brains}))": np.maximum(brain_x, brain_y),
        f"__hgt2_mask({brains})": 0xFFFF * (brain_x > brain_y),
        "swapped(a)": A[np.arange(64) ^ 1],
        "__shfl_up_sync(ALL, a, 2, 8)": A[np.arange(64) - 2 * (LANE % 8 >= 2)],
        "__shfl_down_sync(ALL, a, 3)": A[np.arange(64) + 3 * (LANE < 29)],
        "__shfl_sync(ALL, a, 5, 16)": A[np.arange(64) // 16 * 16 + 5],
        "__ballot_sync(ALL, a & 1)": warps(np.sum, (A & 1) << LANE),
        "__all_sync(ALL, a)": warps(np.all, A),
        "__match_any_sync(ALL, i % 2)": np.where(LANE % 2, 0xAAAAAAAA, 0x55555555),
        "__reduce_add_sync(ALL, a)": warps(np.sum, A) % 2**32,
        "__reduce_min_sync(ALL, int(a))": warps(np.min, signed),
        "__reduce_max_sync(ALL, a)": warps(np.max, A),
        "__syncthreads_count(a & 1)": np.full(64, (A & 1).sum()),
        "__syncthreads_and(a)": np.zeros(64),
    }


def test_operations_give_numpy_s_values():
    import cupy

    expected = expectations()
    body = "\n".join(f"out[{64 * row} + i] = {code};" for row, code in enumerate(expected))
    out = cupy.empty((len(expected), 64))
    cupy.RawKernel(SOURCE.replace("BODY", body), "trial")((1,), (64,), (out, *map(cupy.asarray, (A, B, C, X, Y))))
    for (code, values), found in zip(expected.items(), out.get(), strict=True):
        np.testing.assert_array_equal(found, np.asarray(values).astype(float), code)


@pytest.mark.parametrize("name", ["exp", "log", "log1p", "sqrt", "tanh", "sin", "cbrt"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_math_library_gives_numpy_s_values(name, dtype):
    import cupy

    x = np.geomspace(1e-20, 1e20 if name == "sin" else 80, 200).astype(dtype)
    found = getattr(cupy, name)(cupy.asarray(x)).get()
    np.testing.assert_allclose(found, getattr(np, name)(x), rtol=4 * np.finfo(dtype).eps)
