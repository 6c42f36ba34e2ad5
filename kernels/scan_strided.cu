// One lane a row, for a strided class axis (K x N, images): neighbouring lanes read
// neighbouring rows, so the loads coalesce.
//
// DEPTH  classes that a lane has in flight
// SPLIT  the block's warps share 32 rows and split the classes, when rows are few
#include "summary.cuh"

KERNEL scan(const Args a) {
    __shared__ Tally tally;
    tally.open();
    Checker checker;

    constexpr int ROWS = SPLIT ? 32 : THREADS;  // in a block at a time
    const int columns = int(a.columns), share = threadIdx.x / ROWS;
    for (u32 first = blockIdx.x * ROWS; first < a.rows; first += gridDim.x * ROWS) {
        const u32 mine = first + threadIdx.x % ROWS;
        Side side;
        side.load(a, min(mine, u32(a.rows) - 1));
        const SCORE* scores = side.place.scores(a);
        Row r = checker.open(a, side);
        if (mine >= a.rows) r.label = -1;

        Summary s = Summary::empty();
        const auto chunk = [&](int at, auto is_loaded) {
            SCORE loaded[DEPTH] = {};
#pragma unroll
            for (int d = 0; d < DEPTH; d++)
                if (is_loaded(at + d)) loaded[d] = scores[(at + d) * a.score_column];
            REAL x[DEPTH];
#pragma unroll
            for (int d = 0; d < DEPTH; d++) x[d] = is_loaded(at + d) ? REAL(widen(loaded[d])) : padding();
            s.add(x, [=](int d) { return at + d; }, r.label, r.truth);
        };
        if (r.label >= 0) {
            r.truth = widen(scores[r.label * a.score_column]);
            int at = share * DEPTH;
            for (; at + DEPTH <= columns; at += THREADS / ROWS * DEPTH) chunk(at, [](int) { return true; });
            if (at < columns) chunk(at, [=](int column) { return column < columns; });
        }
        if (SPLIT) s.merge_warps();
        if (share == 0) {
            s.finish(a, checker, side.place, r);
            if (GIVEN_CHEAPEST && r.label >= 0) r.cheapest = a.cheapest[mine];
            tally.record(a, side.place, r);
        }
    }
    checker.close(a);
    tally.close(a);
}
