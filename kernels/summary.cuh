// The running summary of a multiclass row, and how partial ones combine.
// The reductions are printed from gpuloss/_scan/reductions.py.
//
// REDUCTIONS(X)  each one's name, type, start and merging function
// STEP, RESTATE  what a score adds to them, and what a higher top score does to them
// NEED_PREDICTED, NEED_RANK, NEED_TOTAL  what else the terms read
// REFERENCE_STEP and so on  the same for the reference
// SUM_TYPE, FOLD_TYPE  of a thread's sums, and of a team's: double where float would round too much away
// DOUBTFUL  returns whether a row's sums must be found again in double; only if REFINED
#include "row.cuh"

template <class T>
INLINE T plus(T a, T b) {
    return a + b;
}

// Never fused with a product. The compiler would fuse it for one matrix only, and equal rows would then differ.
INLINE double plus(double a, double b) { return __dadd_rn(a, b); }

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
template <class R>
struct Scores {
    R score, top, inverse_temperature, given;

    // Until a finite score is met, masked classes need the log mass -inf, and not NaN.
    INLINE Scores at(Score x) const { return {x.shifted, top == -infinity() ? 0 : top, inverse_temperature, x.given}; }
};

// Of one matrix, in arithmetic of the type R. The arguments named `opposite` are of the other matrix.
template <class R, bool OF_REFERENCE>
struct SummaryOf {
    static constexpr bool needs_predicted = OF_REFERENCE ? REFERENCE_NEED_PREDICTED : NEED_PREDICTED;
    static constexpr bool needs_rank = OF_REFERENCE ? REFERENCE_NEED_RANK : NEED_RANK;
    static constexpr bool needs_total = OF_REFERENCE ? REFERENCE_NEED_TOTAL : NEED_TOTAL;
    static constexpr int NO_COLUMN = 0x7fffffff;

    R top;  // NaN scores are passed over; they make a total NaN, or else set has_nan
    R inverse_temperature;
    int predicted, rank;
    bool has_nan;
    Partials<SUM_TYPE> partials;

    static INLINE SummaryOf empty(double temperature) {
        return {-infinity(), R(1 / temperature), NO_COLUMN, 0, false, Partials<SUM_TYPE>::empty()};
    }

    static INLINE Partials<R> step(Scores<R> own, int column, int label, Scores<R> opposite) {
        auto out = Partials<R>::empty();
        if constexpr (OF_REFERENCE) { REFERENCE_STEP } else { STEP }
        return out;
    }

    INLINE Scores<R> rising_to(R new_top) const { return {top, new_top, inverse_temperature}; }

    INLINE void rise(Scores<R> own, Scores<R> opposite) {
        top = own.top;
        const bool changes = own.score > -infinity() && (own.top > own.score || opposite.top > opposite.score);
        if (REFINED && !changes) return;  // for RESTATE is then in double
        if constexpr (OF_REFERENCE) { REFERENCE_RESTATE } else { RESTATE }
    }

    template <int N, class Column>
    INLINE void reduce(const Score (&x)[N], Scores<R> own, const Score (&opposite_x)[N], Scores<R> opposite,
                       Column column, int label) {
        constexpr int CHAINS = REFINED ? 8 : 4;  // short chains round less and run in parallel
        Partials<R> chains[CHAINS];
#pragma unroll
        for (int j = 0; j < N; j++) {
            const auto part = step(own.at(x[j]), column(j), label, opposite.at(opposite_x[j]));
            if (j < CHAINS) chains[j] = part;
            else chains[j % CHAINS].merge(part);
            if (!needs_total) has_nan |= x[j].shifted != x[j].shifted;
        }
#pragma unroll
        for (int j = (N < CHAINS ? N : CHAINS) - 1; j; j--) chains[j & (j - 1)].merge(chains[j]);  // as a binary tree
        rise(own, opposite);
        partials.merge(chains[0]);
    }

    // Finds the leader and the rank among scores whose columns, column(j), ascend. Returns the new top.
    template <int N, class Column>
    INLINE R lead(const Score (&x)[N], Column column, int label, REAL truth) {
        REAL new_top = top;
#pragma unroll
        for (int j = 0; j < N; j++) {
            if (needs_predicted && x[j].shifted > new_top) predicted = column(j);
            new_top = max(new_top, x[j].shifted);
            if (needs_rank) rank += column(j) < label ? x[j].shifted >= truth : x[j].shifted > truth;
        }
        return new_top;
    }

    // With one that has the same top.
    INLINE void merge(const SummaryOf& o) {
        predicted = min(predicted, o.predicted), rank += o.rank, has_nan |= o.has_nan;
        partials.merge(o.partials);
    }

    // The same among WIDTH neighbouring lanes, each of which gets the result.
    template <int WIDTH>
    INLINE void merge_lanes() {
        if (needs_predicted) predicted = team_min<WIDTH>(predicted);
        if (needs_rank) rank = team_sum<WIDTH>(rank);
        if (!needs_total) has_nan = team_max<WIDTH>(int(has_nan));
#define ACROSS_LANES(name, type, start, combine) \
    partials.name = team_fold<WIDTH>(FOLD_TYPE(partials.name), [](auto a, auto b) { return combine(a, b); });
        REDUCTIONS(ACROSS_LANES)
    }
};

// Of both matrices. They take the same steps, so equal rows give equal sums.
template <class R>
struct Summary {
    SummaryOf<R, false> scores;
    SummaryOf<R, true> reference;

    static INLINE Summary empty(const Args& a) { return {decltype(scores)::empty(a.temperature), decltype(reference)::empty(1)}; }

    // Adds a chunk to the reductions, given the largest scores so far, the chunk's included.
    template <int N, class Column>
    INLINE void reduce(const Chunk<N>& x, Column column, int label, R top, R reference_top) {
        const Scores<R> first = scores.rising_to(top), second = reference.rising_to(reference_top);
        scores.reduce(x.scores, first, x.reference, second, column, label);
        if (PAIRED) reference.reduce(x.reference, second, x.scores, first, column, label);
    }

    template <int N, class Column>
    INLINE void add(const Chunk<N>& x, Column column, const Row& row) {
        reduce(x, column, row.label, scores.lead(x.scores, column, row.label, row.scores.truth),
               PAIRED ? reference.lead(x.reference, column, row.label, row.reference.truth) : 0);
    }

    template <int N, class Column, class Test>
    INLINE void load_and_add(const Row& row, Column column, Test exists) {
        Chunk<N> x = {};
        row.scores.load(x.scores, column, exists);
        if (PAIRED) row.reference.load(x.reference, column, exists);
        add(x, column, row);
    }

    // A row of any layout, which `threads` share in turns of N columns.
    template <int N>
    static INLINE Summary of(const Args& a, const Row& row, int thread = 0, int threads = 1) {
        Summary s = empty(a);
        const int columns = row.label < 0 ? 0 : int(a.columns);
        int at = thread * N;
        const auto column = [&](int j) { return at + j; };
        for (; at + N <= columns; at += threads * N) s.load_and_add<N>(row, column, [](int) { return true; });
        if (at < columns) s.load_and_add<N>(row, column, [=](int own) { return own < columns; });
        return s;
    }

    // Restates the summary for the top scores of a whole of which it is a part.
    INLINE void rise(R top, R reference_top) {
        const Scores<R> first = scores.rising_to(top), second = reference.rising_to(reference_top);
        if (scores.top < top) scores.predicted = scores.NO_COLUMN;
        if (reference.top < reference_top) reference.predicted = reference.NO_COLUMN;
        scores.rise(first, second), reference.rise(second, first);
    }

    INLINE void merge(Summary o) {
        rise(max(scores.top, o.scores.top), max(reference.top, o.reference.top));
        o.rise(scores.top, reference.top);
        scores.merge(o.scores), reference.merge(o.reference);
    }

    template <int WIDTH>
    INLINE void merge_lanes() {
        rise(team_max<WIDTH>(scores.top), PAIRED ? team_max<WIDTH>(reference.top) : 0);
        scores.template merge_lanes<WIDTH>();
        if (PAIRED) reference.template merge_lanes<WIDTH>();
    }

    // Leaves in each thread the summary of the same lane of every warp. All threads call it.
    INLINE void merge_warps() {
        __shared__ Summary whole[32];
#pragma unroll 1
        for (int warp = 0; warp < WARPS; warp++) {
            if (threadIdx.x / 32 == warp) {
                if (warp) merge(whole[threadIdx.x % 32]);
                whole[threadIdx.x % 32] = *this;
            }
            __syncthreads();  // the warps take turns
        }
        *this = whole[threadIdx.x % 32];
        __syncthreads();  // all have read, before the next rows replace it
    }

    // If the row is doubtful, replaces its sums by those that `scan` finds in double.
    // Every thread calls `scan`, but the other rows have no label there.
    template <class Scan>
    INLINE void refine(Row row, Scan scan) {
        if constexpr (REFINED) {
            if (![&](const Summary& summary, int cheapest) { DOUBTFUL }(*this, 0)) row.label = -1;
            const Summary<double> exact = scan(row);
            if (row.label >= 0) scores.partials = exact.scores.partials, reference.partials = exact.reference.partials;
        }
    }
};
