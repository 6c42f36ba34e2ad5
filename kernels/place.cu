// Placement: find where each negative falls among the sorted positives of its class, in the table of table.cu.
//
// A thread takes SPAN neighbouring columns of a row. So the lanes of a warp search the
// same class at the same time, and a thread has several searches in flight.
//
// CELLS   marks, weights and groups are by cell (multilabel), not by row
// MARK, MASS, HAS_MASS, HAS_GROUP  those arrays     SOFTMAX  rank by the softmax of the row
// COUNTS  count the negatives in `cells`. Otherwise each cell holds the positives above it, and
//         only the AUC's sums are made, which takes no atomic for each score.
// GRID    if not 0, there is no table: `cells` has each slot's histogram of so many cells, by label
#include "piece.cuh"
#include "ranking.cuh"

constexpr int SPAN = 4, ROWS = THREADS / 2;  // the two halves of a block share rows, and so sectors

struct Args : Piece {
    const MARK* marks;
    const MASS* masses;
    const i32* members;  // the group of each row or cell
    const double* norms;  // 3 x n_rows
    const double* keys;
    const u32* guide;
    const Frame* frames;
    double* cells;
    double* sums;  // 4 x n_slots
    i64 n_rows, slots_in_group, column_slots, n_slots, runs;
};

// The gap (even) or positive (odd) that a key falls on, given the first entry of its bucket.
INLINE u32 cell_of(const Args& a, double key, u32 bucket, u32 at, double found) {
    if (found < key) {
        at = first_where(at + 1, a.guide[bucket + 1], [&](u32 i) { return !(a.keys[i] < key); });
        found = a.keys[at];
    }
    return 2 * at + (found == key);
}

KERNEL place(const Args a) {
    // Neighbouring blocks take neighbouring columns of the same rows, and share cache lines.
    const i64 tiles = (a.columns + 2 * SPAN - 1) / (2 * SPAN);
    for (i64 task = blockIdx.x; task < tiles * a.runs; task += gridDim.x) {
        const int first = int(task % tiles * 2 + threadIdx.x / ROWS) * SPAN, count = min(SPAN, int(a.columns) - first);
        const auto column = [&](int j) { return first + min(j, count - 1); };
        double negatives[SPAN] = {}, wrong[SPAN] = {}, positives[SPAN];
#pragma unroll
        for (int j = 0; j < (COUNTS ? 0 : SPAN); j++)
            positives[j] = a.cells[2 * a.frames[column(j) * a.column_slots].start()];
        for (u32 begin = u32(task / tiles) * ROWS; count > 0 && begin < a.rows; begin += u32(a.runs) * ROWS) {
            const u32 row = begin + threadIdx.x % ROWS;
            const Place place(a, min(row, u32(a.rows) - 1));
            const i64 position = place.position(a);
            const auto norm = [&](int i) { return a.norms[i * a.n_rows + position]; };
            const auto side = [&](int j) { return CELLS ? position * a.columns + column(j) : position; };
            double key[SPAN], found[SPAN];
            u32 slot[SPAN], bucket[SPAN], at[SPAN];
#pragma unroll
            for (int j = 0; j < SPAN; j++) {
                const double x = widen(place.scores(a)[column(j) * a.score_column]);
                slot[j] = (HAS_GROUP ? a.members[side(j)] * a.slots_in_group : 0) + column(j) * a.column_slots;
                key[j] = SOFTMAX ? softmax_key(x, norm(0), norm(1), norm(2)) : x;
                if (GRID) continue;
                bucket[j] = a.frames[slot[j]].bucket(key[j]), at[j] = a.guide[bucket[j]], found[j] = a.keys[at[j]];
            }
#pragma unroll
            for (int j = 0; j < SPAN; j++) {
                const int mark = a.marks[side(j)];
                const bool positive = mark == (CELLS ? 2 : column(j) + 1);
                const bool counted = row < a.rows && j < count && mark && (GRID || !positive);
                const double weight = !counted ? 0 : HAS_MASS ? a.masses[side(j)] : 1;
                if (GRID) {  // the totals have at most 2^29 cells
                    add_together(a.cells, counted ? 2 * (slot[j] * GRID + u32(grid_cell(key[j]))) + positive : ~0u, weight);
                    continue;
                }
                const u32 cell = cell_of(a, key[j], bucket[j], at[j], found[j]);
                if (COUNTS) add_together(a.cells, cell, weight);
                else negatives[j] += weight, wrong[j] += weight * (positives[j] - a.cells[cell]);
            }
        }
#pragma unroll
        for (int j = 0; j < (COUNTS ? 0 : SPAN); j++) {
            add_together(a.sums + a.n_slots, column(j) * a.column_slots, negatives[j]);
            add_together(a.sums + 2 * a.n_slots, column(j) * a.column_slots, wrong[j]);
        }
    }
}
