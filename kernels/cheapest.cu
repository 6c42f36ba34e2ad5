// The steps before and after the matrix product that finds, for many classes, the
// class of least expected cost. One warp takes each row of a block of rows.
#include "piece.cuh"

struct Args : Piece {
    REAL* block;  // count x columns
    i32* cheapest;
    i64 first, count;
};

// Probabilities up to a factor in each row, which the argmin does not see.
KERNEL numerators(const Args a) {
    const int lane = threadIdx.x % 32, columns = int(a.columns);
    for (i64 row = blockIdx.x * WARPS + threadIdx.x / 32; row < a.count; row += gridDim.x * WARPS) {
        const SCORE* scores = Place(a, u32(a.first + row)).scores(a);
        REAL top = -infinity();
        if (KIND == LOGITS) {
#pragma unroll 8
            for (int j = lane; j < columns; j += 32) top = max(top, REAL(widen(scores[j * a.score_column])));
            top = team_max(top);
        }
#pragma unroll 8
        for (int j = lane; j < columns; j += 32) {
            const REAL x = widen(scores[j * a.score_column]);
            a.block[row * columns + j] = KIND == LOGITS ? decay(x - top) : x;
        }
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
            if (const REAL x = a.block[row * columns + j]; x < lowest) lowest = x, at = j;
        at = team_min(lowest == team_min(lowest) ? at : columns);
        if (lane == 0) a.cheapest[a.first + row] = at;
    }
}
