// One lane a row, for a strided class axis (K x N, images): neighbouring lanes read
// neighbouring rows, so the loads coalesce.
//
// DEPTH  classes that a lane has in flight
// SPLIT  the block's warps share 32 rows and split the classes, when rows are few
#include "tally.cuh"

constexpr int ROWS = SPLIT ? 32 : THREADS;  // in a block at a time

template <class R, int N>
INLINE Summary<R> summarize(const Args& a, const Row& row) {
    auto s = Summary<R>::template of<N>(a, row, threadIdx.x / ROWS, THREADS / ROWS);
    if (SPLIT) s.merge_warps();
    return s;
}

KERNEL scan(const Args a) {
    __shared__ Shared shared;
    Tally tally(shared);

    for (u32 first = blockIdx.x * ROWS; first < a.rows; first += gridDim.x * ROWS) {
        const u32 mine = first + threadIdx.x % ROWS;
        Side side;
        side.load(a, min(mine, u32(a.rows) - 1));
        Row row(a, side.place, mine < a.rows ? true_class(a, side) : -1);
        row.fetch_truth();
        Summary<REAL> s = summarize<REAL, DEPTH>(a, row);
        s.refine(row, [&](auto doubtful) { return summarize<double, 2>(a, doubtful); });
        if (threadIdx.x < ROWS && mine < a.rows) tally.record(a, side, row, s, GIVEN_CHEAPEST ? a.cheapest[mine] : 0);
    }
    tally.close(a);
}
