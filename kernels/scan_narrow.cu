// One thread a row, for rows that fit in registers: few classes, one or two binary
// scores, hard labels, or the true-class score alone. Per-row work dominates here,
// so the scan, the cost step and the tally are one kernel.
//
// COLUMNS  scores to load from each row; 0 reads only the true class's
// PACK     how many of them one aligned load brings
// ADJACENT the columns lie side by side
// UNROLL   rows that a thread has in flight
// FUSED_COST  find the class of least expected cost
// MULTICLASS  the scores are those of more than two classes
#include "tally.cuh"

constexpr int LOADED = COLUMNS ? COLUMNS : 1;
using ScorePack = Pack<SCORE, PACK>;

// The argmin does not depend on the softmax's denominator.
INLINE int cheapest_class(const REAL* regret, const REAL (&x)[LOADED], REAL top) {
    REAL p[LOADED], least = infinity();
#pragma unroll
    for (int j = 0; j < LOADED; j++) p[j] = KIND == LOGITS ? decay(x[j] - top) : x[j];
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

INLINE void read_classes(const REAL* regret, const REAL (&x)[LOADED], int label, Found& found) {
#pragma unroll
    for (int j = 0; j < LOADED; j++) found.truth = j == label ? x[j] : found.truth;  // x[label] would leave the registers
    found.summary.add(x, [](int j) { return j; }, label, found.truth);
    if (FUSED_COST) found.cheapest = cheapest_class(regret, x, found.summary.top);
}

KERNEL scan(const Args a) {
    __shared__ Shared shared;
    alignas(16) __shared__ REAL regret[FUSED_COST ? LOADED * LOADED : 1];
    for (int i = threadIdx.x; FUSED_COST && i < LOADED * LOADED; i += THREADS) regret[i] = ((const REAL*)a.regret)[i];
    Tally tally(shared);  // its barrier covers `regret` too

    const u32 rows = u32(a.rows);
    for (u32 first = blockIdx.x * THREADS * UNROLL + threadIdx.x; first < rows; first += gridDim.x * THREADS * UNROLL) {
        Side sides[UNROLL];
        ScorePack packs[UNROLL][LOADED / PACK];
        FoundInReference references[UNROLL] = {};  // of one or two columns; scan_pair.cu takes more
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            sides[u].load(a, min(first + u * THREADS, rows - 1));  // a repeated load is cheaper than a branch
            const SCORE* scores = sides[u].place.scores(a);
#pragma unroll
            for (int j = 0; j < COLUMNS / PACK; j++)
                packs[u][j] = *(const ScorePack*)(scores + j * PACK * (ADJACENT ? 1 : a.score_column));
            if (PAIRED) {
                const REFERENCE* reference = sides[u].place.reference(a);
                references[u].first = reference[0], references[u].last = reference[(LOADED - 1) * a.reference_column];
            }
        }
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            if (first + u * THREADS >= rows) break;
            Found found = {};
            if (!MULTICLASS) {
                found.first = packs[u][0].x[0], found.last = packs[u][(LOADED - 1) / PACK].x[PACK - 1];
            } else if (const int label = true_class(a, sides[u]); COLUMNS) {
                REAL x[LOADED];
#pragma unroll
                for (int j = 0; j < COLUMNS; j++) x[j] = widen(packs[u][j / PACK].x[j % PACK]);
                found.summary = Summary::empty(a.temperature);
                read_classes(regret, x, label, found);
            } else if (label >= 0) {
                found.truth = widen(sides[u].place.scores(a)[label * a.score_column]);
            }
            tally.record(a, sides[u], found, references[u]);
        }
    }
    tally.close(a);
}
