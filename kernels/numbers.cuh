// Stored types, and arithmetic that reads the same in float and double.
#include "ptx.cuh"

#define INLINE __device__ __forceinline__
// RESIDENT blocks must fit on a multiprocessor. Left to choose, ptxas spills to fit more.
#ifndef RESIDENT
#define RESIDENT 2
#endif
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
struct f16 {
    u16 bits;
};
struct bf16 {
    u16 bits;
};

constexpr u32 ALL_LANES = 0xffffffffu;
constexpr int WARPS = THREADS / 32;

INLINE i64 thread_index() { return i64(blockIdx.x) * THREADS + threadIdx.x; }
INLINE i64 thread_count() { return i64(gridDim.x) * THREADS; }
INLINE u32 lanes_below() { return (1u << threadIdx.x % 32) - 1; }

INLINE float infinity() { return __uint_as_float(0x7f800000u); }
INLINE float not_a_number() { return __uint_as_float(0x7fc00000u); }

template <class To, class From>
INLINE To bit_cast(From x) {
    To y;
    memcpy(&y, &x, sizeof y);
    return y;
}

// A stored value in a type that has arithmetic.
template <class T>
INLINE T value_of(T x) {
    return x;
}
INLINE float value_of(f16 x) { return half_to_float(x.bits); }
INLINE float value_of(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }

// The same, for scores. Integers that a double would round become NaN and are reported.
template <class T>
INLINE auto widen(T x) {
    return value_of(x);
}
INLINE double widen(i64 x) { return x > (1ll << 53) || x < -(1ll << 53) ? not_a_number() : double(x); }
INLINE double widen(u64 x) { return x > (1ull << 53) ? not_a_number() : double(x); }

// exp(x) for x <= 0, as the inner loops need it.
INLINE float decay(float x) { return fast_exp2(x * 1.44269504f); }
INLINE double decay(double x) { return exp(x); }

// Leaves in each of WIDTH neighbouring lanes the combination of all their values.
template <int WIDTH, class T, class Combine>
INLINE T team_fold(T x, Combine combine) {
#pragma unroll
    for (int step = WIDTH / 2; step; step /= 2) x = combine(x, __shfl_xor_sync(ALL_LANES, x, step));
    return x;
}

template <int WIDTH = 32, class T>
INLINE T team_sum(T x) {
    return team_fold<WIDTH>(x, [](T a, T b) { return a + b; });
}

template <int WIDTH = 32, class T>
INLINE T team_max(T x) {
    return team_fold<WIDTH>(x, [](T a, T b) { return max(a, b); });
}

template <int WIDTH = 32, class T>
INLINE T team_min(T x) {
    return team_fold<WIDTH>(x, [](T a, T b) { return min(a, b); });
}
