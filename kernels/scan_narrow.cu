// One thread a row, for rows that fit in registers: few classes, one or two binary
// scores, hard labels, or the true-class score alone. Per-row work dominates here,
// so the scan, the cost step and the tally are one kernel.
//
// COLUMNS  scores to load from each row; 0 reads only the true class's
// PACK     how many of them one aligned load brings
// UNROLL   rows that a thread has in flight
// FUSED_COST  find the class of least expected cost
// MULTICLASS  the scores are those of more than two classes
#include "tally.cuh"

constexpr int LOADED = COLUMNS ? COLUMNS : 1;

// A row of one matrix, in registers.
template <class STORED>
struct Loaded {
    Pack<STORED, PACK> packs[LOADED / PACK];

    INLINE void load(const STORED* row, i64 step) {
#pragma unroll
        for (int j = 0; j < COLUMNS / PACK; j++) packs[j] = *(const Pack<STORED, PACK>*)(row + j * PACK * (ADJACENT ? 1 : step));
    }

    INLINE STORED operator[](int j) const { return packs[j / PACK].x[j % PACK]; }

    template <class RowOf>
    INLINE void read(RowOf& row, int label, Score (&x)[LOADED]) const {
#pragma unroll
        for (int j = 0; j < LOADED; j++) {
            x[j] = row.score((*this)[j], j);
            row.truth = j == label ? x[j].shifted : row.truth;  // x[label] would leave the registers
        }
    }
};

// The argmin does not depend on the softmax's denominator.
INLINE int cheapest_class(const REAL* regret, const Score (&x)[LOADED], Scores<REAL> s) {
    REAL p[LOADED], least = infinity();
#pragma unroll
    for (int j = 0; j < LOADED; j++)
        p[j] = KIND == LOGITS ? decay((x[j].shifted - s.top) * s.inverse_temperature) : x[j].shifted;
    int cheapest = 0;
#pragma unroll 2
    for (int k = 0; k < LOADED; k++) {
        REAL expected = 0;
#pragma unroll
        for (int j = 0; j < LOADED; j++) expected += p[j] * regret[k * LOADED + j];
        if (expected < least) least = expected, cheapest = k;
    }
    return cheapest;
}

KERNEL scan(const Args a) {
    __shared__ Shared shared;
    alignas(16) __shared__ REAL regret[FUSED_COST ? LOADED * LOADED : 1];
    for (int i = threadIdx.x; FUSED_COST && i < LOADED * LOADED; i += THREADS) regret[i] = ((const REAL*)a.regret)[i];
    Tally tally(shared);  // its barrier covers `regret` too

    const u32 rows = u32(a.rows);
    for (u32 first = blockIdx.x * THREADS * UNROLL + threadIdx.x; first < rows; first += gridDim.x * THREADS * UNROLL) {
        Side sides[UNROLL];
        Loaded<SCORE> scores[UNROLL];
        Loaded<REFERENCE> references[UNROLL] = {};
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            sides[u].load(a, min(first + u * THREADS, rows - 1));  // a repeated load is cheaper than a branch
            scores[u].load(sides[u].place.scores(a), a.score_column);
            if (PAIRED) references[u].load(sides[u].place.reference(a), a.reference_column);
        }
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            if (first + u * THREADS >= rows) break;
            Row row(a, sides[u].place, MULTICLASS ? true_class(a, sides[u]) : -1);
            auto s = Summary<REAL>::empty(a);
            Ends ends = {};
            int cheapest = 0;
            if (!MULTICLASS) {
                ends = {{scores[u][0], scores[u][LOADED - 1]}, {references[u][0], references[u][LOADED - 1]}};
            } else if (COLUMNS) {
                Chunk<LOADED> x;
                scores[u].read(row.scores, row.label, x.scores), references[u].read(row.reference, row.label, x.reference);
                s.add(x, [](int j) { return j; }, row);
                if (FUSED_COST) cheapest = cheapest_class(regret, x.scores, s.scores.rising_to(s.scores.top));
                s.refine(row, [&](auto doubtful) { return Summary<double>::of<1>(a, doubtful); });
            } else {
                row.fetch_truth();
            }
            tally.record(a, sides[u], row, s, cheapest, ends);
        }
    }
    tally.close(a);
}
