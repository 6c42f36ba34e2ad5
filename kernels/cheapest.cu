// The steps before and after the matrix product that finds, for many classes, the
// class of least expected cost. One warp takes each row of a block of rows.
//
// PARTS  1, or 6 for a float product on the bfloat16 matrix units. A float is exactly the
//        sum of three bfloat16 values, and six of the nine partial products reach its last bit.
#include "piece.cuh"

struct Args : Piece {
    void* operand;  // count x PARTS x padded
    const REAL* expected;  // count x padded
    i32* cheapest;
    const double* shift;  // or null
    double temperature;
    i64 first, count, padded;
};

// The small products come first, so that the running sum rounds least.
template <bool COST>
INLINE void store(const Args& a, i64 row, int column, REAL x) {
    if (PARTS == 1) {
        ((REAL*)a.operand)[row * a.padded + column] = x;
        return;
    }
    u16 piece[3];
    float rest = float(x);
#pragma unroll
    for (int i = 0; i < 3; i++) {
        piece[i] = u16((__float_as_uint(rest) + 0x8000) >> 16);
        rest -= __uint_as_float(u32(piece[i]) << 16);
    }
    constexpr int OF_MASS[] = {2, 1, 0, 1, 0, 0}, OF_COST[] = {0, 1, 2, 0, 1, 0};
#pragma unroll
    for (int i = 0; i < PARTS; i++)
        ((u16*)a.operand)[(row * PARTS + i) * a.padded + column] = piece[COST ? OF_COST[i] : OF_MASS[i]];
}

// The cost's side of the product, from a matrix passed as `expected`.
KERNEL costs(const Args a) {
    for (i64 i = thread_index(); i < a.columns * a.columns; i += thread_count())
        store<true>(a, i / a.columns, int(i % a.columns), a.expected[i]);
}

// Probabilities up to a factor in each row, which the argmin does not see.
KERNEL numerators(const Args a) {
    const REAL inverse_temperature = 1 / a.temperature;
    const int lane = threadIdx.x % 32, columns = int(a.columns);
    for (i64 row = blockIdx.x * WARPS + threadIdx.x / 32; row < a.count; row += gridDim.x * WARPS) {
        const SCORE* scores = Place(a, u32(a.first + row)).scores(a);
        const auto score = [&](int j) {
            const REAL x = widen(scores[j * a.score_column]);
            return a.shift ? shifted(x, a.shift, j) : x;
        };
        REAL top = -infinity();
        if (KIND == LOGITS) {
#pragma unroll 8
            for (int j = lane; j < columns; j += 32) top = max(top, score(j));
            top = team_max(top);
        }
#pragma unroll 8
        for (int j = lane; j < columns; j += 32)
            store<false>(a, row, j, KIND == LOGITS ? decay((score(j) - top) * inverse_temperature) : score(j));
    }
}

// The first least entry of each row; 0 for a row of NaN, which the scan refuses.
KERNEL least(const Args a) {
    const int lane = threadIdx.x % 32, columns = int(a.columns);
    for (i64 row = blockIdx.x * WARPS + threadIdx.x / 32; row < a.count; row += gridDim.x * WARPS) {
        REAL lowest = infinity();
        int at = 0;
#pragma unroll 8
        for (int j = lane; j < columns; j += 32)
            if (const REAL x = a.expected[row * a.padded + j]; x < lowest) lowest = x, at = j;
        at = team_min(lowest == team_min(lowest) ? at : columns);
        if (lane == 0) a.cheapest[a.first + row] = at;
    }
}
