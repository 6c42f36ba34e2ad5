// The running summary of a multiclass row, and how partial ones combine.
// The reductions are printed from gpuloss/_scan/reductions.py.
//
// REDUCTIONS(X)  each one's name, type, start and merging function
// STEP, RESTATE  what a score adds to them, and what a higher top score does to them
// NEED_PREDICTED, NEED_RANK, NEED_TOTAL  what else the terms read
// PADDING   stands in for the columns past a row's end, and changes nothing
// REFERENCE_STEP and so on  the same for the reference
// SUM_TYPE  double where a thread adds many chunks, which float would round away
#include "piece.cuh"

template <class T>
INLINE T plus(T a, T b) {
    return a + b;
}

template <class SUM>
struct Partials {
#define DECLARE_PARTIAL(name, type, start, combine) type name;
    REDUCTIONS(DECLARE_PARTIAL)

    static INLINE Partials empty() {
#define START(name, type, start, combine) start,
        return {REDUCTIONS(START)};
    }

    template <class OTHER>
    INLINE void merge(const Partials<OTHER>& o) {
#define MERGE(name, type, start, combine) name = combine(name, type(o.name));
        REDUCTIONS(MERGE)
    }
};

// What the printed code reads of each matrix. In RESTATE, `score` is the former top.
struct Scores {
    REAL score, top, inverse_temperature;
};

// The arguments named `opposite` are of the other matrix. Only scan_pair.cu has one.
template <bool OF_REFERENCE>
struct SummaryOf {
    static constexpr bool needs_predicted = OF_REFERENCE ? REFERENCE_NEED_PREDICTED : NEED_PREDICTED;
    static constexpr bool needs_rank = OF_REFERENCE ? REFERENCE_NEED_RANK : NEED_RANK;
    static constexpr bool needs_total = OF_REFERENCE ? REFERENCE_NEED_TOTAL : NEED_TOTAL;
    static constexpr int NO_COLUMN = 0x7fffffff;

    REAL top;  // NaN scores are passed over; they make a total NaN, or else set has_nan
    REAL inverse_temperature;
    int predicted, rank;
    bool has_nan;
    Partials<SUM_TYPE> partials;

    static INLINE SummaryOf empty(double temperature) {
        return {-infinity(), REAL(1 / temperature), NO_COLUMN, 0, false, Partials<SUM_TYPE>::empty()};
    }

    static INLINE Partials<REAL> step(Scores own, int column, int label, Scores opposite) {
        auto out = Partials<REAL>::empty();
        if constexpr (OF_REFERENCE) { REFERENCE_STEP } else { STEP }
        return out;
    }

    INLINE Scores rising_to(REAL new_top) const { return {top, new_top, inverse_temperature}; }

    INLINE void rise(REAL new_top, Scores opposite = {}) {
        const Scores own = rising_to(new_top);
        if constexpr (OF_REFERENCE) { REFERENCE_RESTATE } else { RESTATE }
        top = new_top;
    }

    // Adds a chunk to the reductions, given the largest score so far, the chunk's included.
    template <int N, class Column>
    INLINE void reduce(const REAL (&x)[N], Column column, int label, REAL new_top, const REAL (&opposite_x)[N],
                       Scores opposite) {
        const auto at = [](REAL score, Scores s) {
            return Scores{score, s.top == -infinity() ? 0 : s.top, s.inverse_temperature};
        };
        Partials<REAL> chains[4];  // short chains round less and run in parallel
#pragma unroll
        for (int j = 0; j < N; j++) {
            const auto part = step(at(x[j], rising_to(new_top)), column(j), label, at(opposite_x[j], opposite));
            if (j < 4) chains[j] = part;
            else chains[j % 4].merge(part);
            if (!needs_total) has_nan |= x[j] != x[j];
        }
        if (N > 1) chains[0].merge(chains[1]);
        if (N > 3) chains[2].merge(chains[3]);
        if (N > 2) chains[0].merge(chains[2]);
        rise(new_top, opposite);
        partials.merge(chains[0]);
    }

    // Finds the leader and the rank among scores whose columns, column(j), ascend. Returns the new top.
    template <int N, class Column>
    INLINE REAL lead(const REAL (&x)[N], Column column, int label, REAL truth) {
        REAL new_top = top;
#pragma unroll
        for (int j = 0; j < N; j++) {
            if (needs_predicted && x[j] > new_top) predicted = column(j);
            new_top = max(new_top, x[j]);
            if (needs_rank) rank += column(j) < label ? x[j] >= truth : x[j] > truth;
        }
        return new_top;
    }

    template <int N, class Column>
    INLINE void add(const REAL (&x)[N], Column column, int label, REAL truth) {
        reduce(x, column, label, lead(x, column, label, truth), x, {});
    }

    INLINE void merge(SummaryOf o) {
        if (o.top > top || (o.top == top && o.predicted < predicted)) predicted = o.predicted;
        rise(max(top, o.top)), o.rise(top);
        partials.merge(o.partials);
        rank += o.rank, has_nan |= o.has_nan;
    }

    // Leaves the summary of WIDTH neighbouring lanes in each of them, given the largest of their tops.
    template <int WIDTH>
    INLINE void merge_lanes(REAL new_top, Scores opposite = {}) {
        if (needs_predicted) predicted = team_min<WIDTH>(top == new_top ? predicted : NO_COLUMN);
        if (needs_rank) rank = team_sum<WIDTH>(rank);
        if (!needs_total) has_nan = team_max<WIDTH>(int(has_nan));
        rise(new_top, opposite);
#define ACROSS_LANES(name, type, start, combine) \
    partials.name = team_fold<WIDTH>(REAL(partials.name), [](REAL a, REAL b) { return combine(a, b); });
        REDUCTIONS(ACROSS_LANES)
    }

    // Leaves in warp 0 the summaries of the same lane of every warp. All threads call it.
    INLINE void merge_warps() {
        __shared__ SummaryOf parts[THREADS - 32];
        if (threadIdx.x >= 32) parts[threadIdx.x - 32] = *this;
        __syncthreads();  // all parts are written
        if (threadIdx.x < 32)
            for (int i = threadIdx.x; i < THREADS - 32; i += 32) merge(parts[i]);
        __syncthreads();  // and read, before the next rows replace them
    }
};

using Summary = SummaryOf<false>;
