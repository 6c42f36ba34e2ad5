// Placement: find where each negative falls among the sorted positives of its class.
// gpuloss/_ranking/placement.py describes the table.
//
// A thread takes SPAN neighbouring columns of a row. So the lanes of a warp search the
// same class at the same time, and a thread has several searches in flight.
//
// CELLS   marks, weights and groups are by cell (multilabel), not by row
// MARK, HAS_MASS, HAS_GROUP  those arrays     SOFTMAX  rank by the softmax of the row
// BY_BITS  the guide divides the range of a key's bits, not of its value
// COUNTS  count the negatives in each gap; otherwise only sum what each loses to
#include "piece.cuh"

constexpr int SPAN = 4, ROWS = THREADS / 2;  // the two halves of a block share rows, and so sectors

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

struct alignas(16) Frame {
    double low, scale, first, last;
};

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
    const i64 tiles = (a.n_columns + 2 * SPAN - 1) / (2 * SPAN);
    for (i64 task = blockIdx.x; task < tiles * a.runs; task += gridDim.x) {
        const int first = int(task % tiles * 2 + threadIdx.x / ROWS) * SPAN,
                  count = min(SPAN, int(a.n_columns) - first);
        const auto own = [&](int j) { return first + min(j, count - 1); };
        double lost[SPAN] = {};
        for (u32 begin = u32(task / tiles) * ROWS; count > 0 && begin < a.rows; begin += u32(a.runs) * ROWS) {
            const u32 row = begin + threadIdx.x % ROWS;
            const Place place(a, min(row, u32(a.rows) - 1));
            const i64 position = place.position(a);
            const double top = SOFTMAX ? a.norms[position] : 0, peak = SOFTMAX ? a.norms[a.n_rows + position] : 0;
            const double log_total = SOFTMAX ? a.norms[2 * a.n_rows + position] : 0;
            const auto side = [&](int j) { return CELLS ? position * a.columns + a.first_column + own(j) : position; };
            double key[SPAN], found[SPAN];
            u32 bucket[SPAN], at[SPAN];
#pragma unroll
            for (int j = 0; j < SPAN; j++) {
                const double x = widen(place.scores(a)[(a.first_column + own(j)) * a.score_column]);
                const int slot =
                    (HAS_GROUP ? a.members[side(j)] * int(a.slots_in_group) : 0) + own(j) * int(a.column_slots);
                key[j] = !SOFTMAX ? x : x == top ? peak : (x - top) - log_total;
                bucket[j] = bucket_of(a, slot, key[j]), at[j] = a.guide[bucket[j]], found[j] = a.keys[at[j]];
            }
#pragma unroll
            for (int j = 0; j < SPAN; j++) {
                const int mark = a.marks[side(j)];
                const bool negative =
                    row < a.rows && j < count && mark && mark != (CELLS ? 2 : int(a.first_column) + own(j) + 1);
                const double weight = !negative ? 0 : HAS_MASS ? a.masses[side(j)] : 1;
                const u32 cell = cell_of(a, key[j], bucket[j], at[j], found[j]);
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
#pragma unroll
        for (int j = 0; j < (COUNTS ? 0 : SPAN); j++)
            if (const double loss = team_sum(lost[j]); threadIdx.x % 32 == 0 && j < count)
                atomicAdd(a.sums + own(j) * a.column_slots, loss);
    }
}
