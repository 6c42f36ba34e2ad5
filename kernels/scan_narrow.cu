// One thread a row, for rows that fit in registers: few classes, one or two binary
// scores, hard labels, or the true-class score alone. Per-row work dominates here,
// so the scan, the cost step and the tally are one kernel.
//
// COLUMNS  scores to load from each row; 0 reads only the true class's
// PACK     how many of them one aligned load brings
// ADJACENT the columns lie side by side
// UNROLL   rows that a thread has in flight
// FUSED_COST  find the class of least expected cost
#include "summary.cuh"

constexpr int LOADED = COLUMNS ? COLUMNS : 1;
struct alignas(PACK * sizeof(SCORE)) Pack {
    SCORE x[PACK];
};

template <class T>
INLINE u32 bits_of(T x) {
    if constexpr (LEVELS) return x.bits;
    else return 0;
}

INLINE void read_binary(const Args& a, Checker& checker, Place place, const REAL (&x)[LOADED], Row& r) {
    const REAL first = x[0], last = x[LOADED - 1];
    if (LOADED == 1) {
        const REAL complement = KIND == PROBABILITIES ? 1 - last : -last;
        r.score = last, r.truth = r.label ? last : complement, r.other = r.label ? complement : last;
    } else {
        r.score = KIND == PROBABILITIES ? double(last) : double(last) - double(first);
        r.truth = r.label ? last : first, r.other = r.label ? first : last;
    }
    if (NEED_BEST) r.predicted = r.score >= (LABELS_PER_ROW > 1 ? a.thresholds[r.slot % LABELS_PER_ROW] : a.threshold);
    r.cheapest = a.cheapest_sign * r.score >= a.cheapest_cut;
    if (first != first || last != last) checker.refuse(a, place, r, NAN_SCORE);
    else if (KIND == PROBABILITIES && (min(first, last) < 0 || max(first, last) > 1))
        checker.refuse(a, place, r, OUT_OF_RANGE);
    else if (KIND == PROBABILITIES && LOADED == 2 && fabs(first + last - 1) > REAL(a.tolerance))
        checker.refuse(a, place, r, BAD_SUM);
    else if (LOADED == 2 && r.score != r.score) checker.refuse(a, place, r, INFINITE_SCORE);
}

INLINE void read_truth(const Args& a, Checker& checker, Place place, Row& r) {
    r.truth = widen(place.scores(a)[r.label * a.score_column]);
    if (r.truth != r.truth) checker.refuse(a, place, r, NAN_SCORE);
    else if (KIND == PROBABILITIES && (r.truth < 0 || r.truth > 1)) checker.refuse(a, place, r, OUT_OF_RANGE);
    else if (r.truth == infinity()) checker.refuse(a, place, r, INFINITE_SCORE);
}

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

INLINE void read_classes(const Args& a, Checker& checker, Place place, const REAL (&x)[LOADED], Row& r) {
#pragma unroll
    for (int j = 0; j < LOADED; j++) r.truth = j == r.label ? x[j] : r.truth;  // x[label] would leave the registers
    Summary s = Summary::empty();
    s.add(x, [](int j) { return j; }, r.label, r.truth);
    s.finish(a, checker, place, r);
}

KERNEL scan(const Args a) {
    __shared__ Tally tally;
    alignas(16) __shared__ REAL regret[FUSED_COST ? LOADED * LOADED : 1];
    for (int i = threadIdx.x; FUSED_COST && i < LOADED * LOADED; i += THREADS) regret[i] = a.regret[i];
    tally.open();  // its barrier covers `regret` too
    Checker checker;

    const u32 rows = u32(a.rows);
    for (u32 first = blockIdx.x * THREADS * UNROLL + threadIdx.x; first < rows; first += gridDim.x * THREADS * UNROLL) {
        Side sides[UNROLL];
        Pack packs[UNROLL][LOADED / PACK];
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            sides[u].load(a, min(first + u * THREADS, rows - 1));  // a repeated load is cheaper than a branch
            const SCORE* scores = sides[u].place.scores(a);
#pragma unroll
            for (int j = 0; j < COLUMNS / PACK; j++)
                packs[u][j] = *(const Pack*)(scores + j * PACK * (ADJACENT ? 1 : a.score_column));
        }
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            if (first + u * THREADS >= rows) break;
            const Place place = sides[u].place;
            Row r = checker.open(a, sides[u]);
            if (r.label < 0) continue;
            REAL x[LOADED];
#pragma unroll
            for (int j = 0; j < COLUMNS; j++) x[j] = widen(packs[u][j / PACK].x[j % PACK]);

            if (FORM == HARD) {
                r.predicted = checker.decode(a, value_of(packs[u][0].x[0]));
                if (r.predicted < 0) checker.refuse(a, place, r, BAD_PREDICTION);
            } else if (FORM == BINARY) {
                read_binary(a, checker, place, x, r);
                r.bits = bits_of(packs[u][0].x[0]);
            } else if (COLUMNS == 0) {
                read_truth(a, checker, place, r);
            } else {
                read_classes(a, checker, place, x, r);
                if (FUSED_COST) r.cheapest = cheapest_class(regret, x, r.top);
            }
            tally.record(a, place, r);
        }
    }
    checker.close(a);
    tally.close(a);
}
