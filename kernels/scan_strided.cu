// One lane a row, for a strided class axis (K x N, images): neighbouring lanes read
// neighbouring rows, so the loads coalesce.
//
// DEPTH  classes that a lane has in flight
// SPLIT  the block's warps share 32 rows and split the classes, when rows are few
#include "tally.cuh"

KERNEL scan(const Args a) {
    __shared__ Shared shared;
    Tally tally(shared);

    constexpr int ROWS = SPLIT ? 32 : THREADS;  // in a block at a time
    const int columns = int(a.columns), share = threadIdx.x / ROWS;
    for (u32 first = blockIdx.x * ROWS; first < a.rows; first += gridDim.x * ROWS) {
        const u32 mine = first + threadIdx.x % ROWS;
        Side side;
        side.load(a, min(mine, u32(a.rows) - 1));
        const SCORE* scores = side.place.scores(a);
        const int label = mine < a.rows ? true_class(a, side) : -1;
        const REAL truth = label < 0 ? 0 : REAL(widen(scores[label * a.score_column]));

        Summary s = Summary::empty(a.temperature);
        const auto chunk = [&](int at, auto is_loaded) {
            SCORE loaded[DEPTH] = {};
#pragma unroll
            for (int d = 0; d < DEPTH; d++)
                if (is_loaded(at + d)) loaded[d] = scores[(at + d) * a.score_column];
            REAL x[DEPTH];
#pragma unroll
            for (int d = 0; d < DEPTH; d++) x[d] = is_loaded(at + d) ? REAL(widen(loaded[d])) : PADDING;
            s.add(x, [=](int d) { return at + d; }, label, truth);
        };
        if (label >= 0) {
            int at = share * DEPTH;
            for (; at + DEPTH <= columns; at += THREADS / ROWS * DEPTH) chunk(at, [](int) { return true; });
            if (at < columns) chunk(at, [=](int column) { return column < columns; });
        }
        if (SPLIT) s.merge_warps();
        if (share == 0 && mine < a.rows) tally.record(a, side, {{}, {}, truth, s, GIVEN_CHEAPEST ? a.cheapest[mine] : 0});
    }
    tally.close(a);
}
