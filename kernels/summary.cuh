// The running summary of a multiclass row, and how partial ones combine.
//
// NEED_BEST, NEED_OTHER, NEED_RANK, NEED_TOTAL, NEED_SQUARES  what the terms read
// SUM_TYPE  double where a thread adds many chunks, which float would round away
#include "tally.cuh"

// Stands in for the columns past a row's end, and changes nothing.
INLINE REAL padding() { return KIND == PROBABILITIES ? 0 : -infinity(); }

// Scales a sum of exp(x - from) to one of exp(x - to); both may be -inf.
INLINE REAL rescale(REAL from, REAL to) { return KIND != LOGITS || from == to ? 1 : decay(from - to); }

struct Summary {
    REAL top, second, lowest;
    int best, rank;
    SUM_TYPE total, squares;  // of exp(x - top) for logits; a NaN score always makes `total` NaN

    static INLINE Summary empty() { return {-infinity(), -infinity(), infinity(), 0x7fffffff, 0, 0, 0}; }

    // Adds a chunk's sums, given the largest score so far, the chunk's included.
    template <int N>
    INLINE void add_sums(const REAL (&x)[N], REAL new_top) {
        if (NEED_OTHER) {
            REAL first = top;
#pragma unroll
            for (int j = 0; j < N; j++) second = max(second, min(first, x[j])), first = max(first, x[j]);
        }
        if (NEED_TOTAL) {
            // Subtract before scaling: large logits would lose their last digits.
            const REAL origin = new_top == -infinity() ? 0 : new_top;
            REAL t[4] = {}, s[4] = {};  // short chains round less and run in parallel
#pragma unroll
            for (int j = 0; j < N; j++) {
                const REAL e = KIND == LOGITS ? decay(x[j] - origin) : x[j];
                t[j % 4] = j < 4 ? e : t[j % 4] + e;
                if (NEED_SQUARES) s[j % 4] += e * e;
                if (KIND == PROBABILITIES) lowest = min(lowest, e);
            }
            const SUM_TYPE scale = rescale(top, new_top);
            total = total * scale + ((t[0] + t[1]) + (t[2] + t[3]));
            if (NEED_SQUARES) squares = squares * scale * scale + ((s[0] + s[1]) + (s[2] + s[3]));
        } else {
            bool nan = false;
#pragma unroll
            for (int j = 0; j < N; j++) nan |= x[j] != x[j];
            if (nan) total = not_a_number();
        }
        top = new_top;
    }

    // Adds scores whose columns, column(j), ascend.
    template <int N, class Column>
    INLINE void add(const REAL (&x)[N], Column column, int label, REAL truth) {
        REAL new_top = top;
#pragma unroll
        for (int j = 0; j < N; j++) {
            if (NEED_BEST && x[j] > new_top) best = column(j);
            new_top = max(new_top, x[j]);
            if (NEED_RANK) rank += column(j) < label ? x[j] >= truth : x[j] > truth;
        }
        add_sums(x, new_top);
    }

    INLINE void merge(const Summary& o) {
        const REAL new_top = max(top, o.top), mine = rescale(top, new_top), theirs = rescale(o.top, new_top);
        if (o.top > top || (o.top == top && o.best < best)) best = o.best;
        second = max(max(second, o.second), min(top, o.top));
        lowest = min(lowest, o.lowest);
        total = total * mine + o.total * theirs;
        squares = squares * mine * mine + o.squares * theirs * theirs;
        rank += o.rank;
        top = new_top;
    }

    // Leaves the summary of WIDTH neighbouring lanes in each of them.
    template <int WIDTH>
    INLINE void merge_lanes() {
        const REAL new_top = team_max<WIDTH>(top), scale = rescale(top, new_top);
        if (NEED_BEST) {
            const int winner = team_min<WIDTH>(top == new_top ? best : 0x7fffffff);
            if (NEED_OTHER) second = team_max<WIDTH>(best == winner ? second : top);
            best = winner;
        }
        if (KIND == PROBABILITIES) lowest = team_min<WIDTH>(lowest);
        if (NEED_RANK) rank = team_sum<WIDTH>(rank);
        if (NEED_SQUARES) squares = team_sum<WIDTH>(REAL(squares) * scale * scale);
        total = team_sum<WIDTH>(REAL(total) * scale);
        top = new_top;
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

    // Checks a whole row and hands its findings to the terms.
    INLINE void finish(const Args& a, Checker& checker, Place place, Row& r) const {
        if (r.label < 0) return;
        r.top = top, r.total = REAL(total), r.squares = REAL(squares);
        r.predicted = best, r.rank = rank, r.other = best == r.label ? second : top;
        if (r.total != r.total && top != infinity()) checker.refuse(a, place, r, NAN_SCORE);
        else if (KIND == PROBABILITIES && (lowest < 0 || top > 1)) checker.refuse(a, place, r, OUT_OF_RANGE);
        else if (KIND == PROBABILITIES && fabs(r.total - 1) > REAL(a.tolerance)) checker.refuse(a, place, r, BAD_SUM);
        else if (fabs(top) == infinity()) checker.refuse(a, place, r, INFINITE_SCORE);
    }
};
