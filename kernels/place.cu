// Placement: find where each negative falls among the sorted positives of its class.
// gpuloss/_primitives/placement.py describes the table.
//
// A thread takes SPAN neighbouring columns of a row. So the lanes of a warp search the
// same class at the same time, and a thread has several searches in flight.
//
// CELLS   marks, weights and groups are by cell (multilabel), not by row
// MARK, HAS_MASS, HAS_GROUP  those arrays     SOFTMAX  rank by the softmax of the row
// BY_BITS  the guide divides the range of a key's bits, not of its value
// COUNTS  count the negatives in each gap; otherwise only sum what each loses to
#include "piece.cuh"

constexpr int SPAN = 8, IN_FLIGHT = 4;

struct Args : Piece {
    const MARK* marks;
    const double* masses;
    const i32* members;  // the group of each row or cell
    const double* norms;  // 3 x n_rows: the top score, its key, and the log of the total
    const double* keys;
    const u32* guide;
    const double* frames;  // for each slot: lowest position, buckets per unit, first bucket, last bucket
    const double* losses;
    double* counts;
    double* sums;  // for each slot: the weight of its pairs in the wrong order
    i64 n_rows, first_column, n_columns, slots_in_group, column_slots, runs;
};

struct alignas(16) Frame { double low, scale, first, last; };

INLINE u32 bucket_of(const Args& a, int slot, double key) {
    const Frame frame = ((const Frame*)a.frames)[slot];
    const double offset = ((BY_BITS ? double(__double_as_longlong(fabs(key))) : key) - frame.low) * frame.scale;
    return u32(frame.first + floor(min(max(offset, 0.0), frame.last)));  // max() makes NaN 0
}

// The gap (even) or positive (odd) that a key falls on, given the first entry of its bucket.
INLINE u32 cell_of(const Args& a, double key, u32 bucket, u32 at, double found) {
    if (found < key) {
        u32 end = a.guide[bucket + 1];
        for (at++; at < end;) {
            const u32 middle = (at + end) / 2;
            if (a.keys[middle] < key) at = middle + 1;
            else end = middle;
        }
        found = a.keys[at];
    }
    return 2 * at + (found == key);
}

KERNEL place(const Args a) {
    // Neighbouring blocks take neighbouring columns of the same rows, and share cache lines.
    const i64 spans = (a.n_columns + SPAN - 1) / SPAN, rounds = (a.rows + THREADS - 1) / THREADS;
    for (i64 task = blockIdx.x; task < spans * a.runs; task += gridDim.x) {
        const int first = int(task % spans * SPAN), count = min(SPAN, int(a.n_columns) - first);
        double lost[SPAN] = {};
        for (i64 round = task / spans; round < rounds; round += a.runs) {
            const i64 row = round * THREADS + threadIdx.x;
            const Place place(a, u32(min(row, a.rows - 1)));
            const i64 position = place.position(a);
            const double top = SOFTMAX ? a.norms[position] : 0, peak = SOFTMAX ? a.norms[a.n_rows + position] : 0;
            const double log_total = SOFTMAX ? a.norms[2 * a.n_rows + position] : 0;
            const auto own = [&](int j) { return first + min(j, count - 1); };
            const auto side = [&](int j) { return CELLS ? position * a.columns + a.first_column + own(j) : position; };
#pragma unroll
            for (int half = 0; half < SPAN; half += IN_FLIGHT) {
                double key[IN_FLIGHT], found[IN_FLIGHT];
                u32 bucket[IN_FLIGHT], at[IN_FLIGHT];
#pragma unroll
                for (int u = 0; u < IN_FLIGHT; u++) {
                    const int j = half + u;
                    const double x = widen(place.scores(a)[(a.first_column + own(j)) * a.score_column]);
                    const int slot = (HAS_GROUP ? a.members[side(j)] * int(a.slots_in_group) : 0) + own(j) * int(a.column_slots);
                    key[u] = !SOFTMAX ? x : x == top ? peak : (x - top) - log_total;
                    bucket[u] = bucket_of(a, slot, key[u]), at[u] = a.guide[bucket[u]], found[u] = a.keys[at[u]];
                }
#pragma unroll
                for (int u = 0; u < IN_FLIGHT; u++) {
                    const int j = half + u, mark = a.marks[side(j)];
                    const bool negative = row < a.rows && j < count && mark && mark != (CELLS ? 2 : int(a.first_column) + own(j) + 1);
                    const double weight = !negative ? 0 : HAS_MASS ? a.masses[side(j)] : 1;
                    const u32 cell = cell_of(a, key[u], bucket[u], at[u], found[u]);
                    if (COUNTS) {
                        // Tied scores would otherwise queue on one address.
                        const bool alike = !__any_sync(ALL_LANES, cell != __shfl_sync(ALL_LANES, cell, 0));
                        const double sum = alike ? team_sum(weight) : weight;
                        if (sum != 0 && (!alike || threadIdx.x % 32 == 0)) atomicAdd(a.counts + cell, sum);
                    } else {
                        lost[j] += weight * a.losses[cell];
                    }
                }
            }
        }
#pragma unroll
        for (int j = 0; j < (COUNTS ? 0 : SPAN); j++)
            if (const double loss = team_sum(lost[j]); threadIdx.x % 32 == 0 && j < count) atomicAdd(a.sums + (first + j) * a.column_slots, loss);
    }
}
