// For ranking logits: each row's `softmax_norms`, which gpuloss/_ranking/formulas.py defines.
//
// The sum is of integers, so rows that hold the same values in any order tie exactly.
// TEAM  lanes on one row: 1 or 32
#include "piece.cuh"
#include "ranking.cuh"

struct Args : Piece {
    double* norms;  // 3 x n_rows
    i64 n_rows;
    double unit;  // what stands for 1 in the sum
};

KERNEL norms(const Args a) {
    const int member = threadIdx.x % TEAM, columns = int(a.columns);
    for (i64 row = thread_index() / TEAM; row < a.rows; row += thread_count() / TEAM) {
        const Place place(a, u32(row));
        const SCORE* scores = place.scores(a);
        REAL top = -infinity(), second = -infinity();
#pragma unroll 8
        for (int j = member; j < columns; j += TEAM) {
            const REAL x = widen(scores[j * a.score_column]);
            second = max(second, min(top, x)), top = max(top, x);
        }
#pragma unroll
        for (int step = TEAM / 2; step; step /= 2) {
            const REAL theirs = __shfl_xor_sync(ALL_LANES, top, step),
                       their_second = __shfl_xor_sync(ALL_LANES, second, step);
            second = max(max(second, their_second), min(top, theirs)), top = max(top, theirs);
        }
        // Relative to the second score, which the top one is counted as, nothing saturates.
        const double origin = fabs(second) < infinity() ? second : 0;
        i64 sum = 0;
#pragma unroll 4
        for (int j = member; j < columns; j += TEAM)
            sum += i64(exp(double(min(REAL(widen(scores[j * a.score_column])), second)) - origin) * a.unit + 0.5);
        sum = team_sum<TEAM>(sum);
        if (member) continue;
        const double total = double(sum - i64(a.unit)) / a.unit;
        double* own = a.norms + place.position(a);
        own[0] = top, own[a.n_rows] = peak_of(top, second, total), own[2 * a.n_rows] = log_total_of(top, second, total);
    }
}
