// The running summary of a multiclass row, and how partial ones combine.
// The reductions are printed from gpuloss/_scan/reductions.py.
//
// REDUCTIONS(X)  each one's name, type, start and merging function
// STEP, RESTATE  what a score adds to them, and what a higher top score does to them
// NEED_PREDICTED, NEED_RANK, NEED_TOTAL  what else the terms read
// SUM_TYPE  double where a thread adds many chunks, which float would round away
#include "piece.cuh"

// Stands in for the columns past a row's end, and changes nothing.
INLINE REAL padding() { return KIND == PROBABILITIES ? 0 : -infinity(); }

template <class T>
INLINE T plus(T a, T b) {
    return a + b;
}

template <class SUM>
struct Partials {
#define DECLARE_PARTIAL(name, type, start, combine) type name;
    REDUCTIONS(DECLARE_PARTIAL)

    template <class OTHER>
    INLINE void merge(const Partials<OTHER>& o) {
#define MERGE(name, type, start, combine) name = combine(name, type(o.name));
        REDUCTIONS(MERGE)
    }
};

INLINE Partials<REAL> step(REAL score, int column, int label, REAL top) {
    Partials<REAL> out;
    STEP
    return out;
}

struct Summary {
    REAL top;  // NaN scores are passed over; they make a total NaN, or else set has_nan
    int predicted, rank;
    bool has_nan;
    Partials<SUM_TYPE> partials;

    static INLINE Summary empty() {
#define START(name, type, start, combine) start,
        return {-infinity(), 0x7fffffff, 0, false, {REDUCTIONS(START)}};
    }

    INLINE void rise(REAL new_top) {
        RESTATE
        top = new_top;
    }

    // Adds a chunk to the reductions, given the largest score so far, the chunk's included.
    template <int N, class Column>
    INLINE void reduce(const REAL (&x)[N], Column column, int label, REAL new_top) {
        const REAL origin = new_top == -infinity() ? 0 : new_top;
        Partials<REAL> chains[4];  // short chains round less and run in parallel
#pragma unroll
        for (int j = 0; j < N; j++) {
            if (j < 4) chains[j] = step(x[j], column(j), label, origin);
            else chains[j % 4].merge(step(x[j], column(j), label, origin));
            if (!NEED_TOTAL) has_nan |= x[j] != x[j];
        }
        if (N > 1) chains[0].merge(chains[1]);
        if (N > 3) chains[2].merge(chains[3]);
        if (N > 2) chains[0].merge(chains[2]);
        rise(new_top);
        partials.merge(chains[0]);
    }

    // Adds scores whose columns, column(j), ascend.
    template <int N, class Column>
    INLINE void add(const REAL (&x)[N], Column column, int label, REAL truth) {
        REAL new_top = top;
#pragma unroll
        for (int j = 0; j < N; j++) {
            if (NEED_PREDICTED && x[j] > new_top) predicted = column(j);
            new_top = max(new_top, x[j]);
            if (NEED_RANK) rank += column(j) < label ? x[j] >= truth : x[j] > truth;
        }
        reduce(x, column, label, new_top);
    }

    INLINE void merge(Summary o) {
        if (o.top > top || (o.top == top && o.predicted < predicted)) predicted = o.predicted;
        rise(max(top, o.top)), o.rise(top);
        partials.merge(o.partials);
        rank += o.rank, has_nan |= o.has_nan;
    }

    // Leaves the summary of WIDTH neighbouring lanes in each of them.
    template <int WIDTH>
    INLINE void merge_lanes() {
        const REAL new_top = team_max<WIDTH>(top);
        if (NEED_PREDICTED) predicted = team_min<WIDTH>(top == new_top ? predicted : 0x7fffffff);
        if (NEED_RANK) rank = team_sum<WIDTH>(rank);
        if (!NEED_TOTAL) has_nan = team_max<WIDTH>(int(has_nan));
        rise(new_top);
#define ACROSS_LANES(name, type, start, combine) \
    partials.name = team_fold<WIDTH>(REAL(partials.name), [](REAL a, REAL b) { return combine(a, b); });
        REDUCTIONS(ACROSS_LANES)
    }

    // Leaves in warp 0 the summaries of the same lane of every warp. All threads call it.
    INLINE void merge_warps() {
        __shared__ Summary parts[THREADS - 32];
        if (threadIdx.x >= 32) parts[threadIdx.x - 32] = *this;
        __syncthreads();  // all parts are written
        if (threadIdx.x < 32)
            for (int i = threadIdx.x; i < THREADS - 32; i += 32) merge(parts[i]);
        __syncthreads();  // and read, before the next rows replace them
    }
};
