// Scores and a reference of more than two classes, each of any type and layout.
// A team of lanes walks the two rows in step, so equal rows give equal sums.
//
// As in scan_wide.cu, a warp takes up to 32 rows at a time, and each lane owns one.
//
// TEAM      lanes on one row, from 1 to 32
// PACK      how many neighbouring columns one aligned load brings; it divides their number
// DEPTH     loads that a lane has in flight from each matrix
// ADJACENT  the columns lie side by side in both
#include "tally.cuh"

constexpr int TEAMS = 32 / TEAM;  // in a warp
constexpr int CHUNK = DEPTH * PACK;

// One row of one matrix.
template <class STORED>
struct Row {
    const STORED* start;
    i64 step;
    REAL truth;

    INLINE Row(const STORED* start, i64 step, int label) : start(start), step(ADJACENT ? 1 : step) {
        truth = label < 0 ? 0 : REAL(widen(start[label * step]));
    }

    // The row that this lane of the team owns.
    INLINE Row of_lane(int lane) const {
        Row row = *this;
        row.start = (const STORED*)__shfl_sync(ALL_LANES, u64(start), lane, TEAM);
        row.truth = __shfl_sync(ALL_LANES, truth, lane, TEAM);
        return row;
    }

    template <class Column>
    INLINE void load(REAL (&x)[CHUNK], Column column, int columns, REAL padding) const {
#pragma unroll
        for (int j = 0; j < CHUNK; j += PACK) {
            const int first = min(column(j), columns - PACK);  // a repeated load is cheaper than a branch
            const auto pack = *(const Pack<STORED, PACK>*)(start + first * step);
#pragma unroll
            for (int i = 0; i < PACK; i++) x[j + i] = first == column(j) ? REAL(widen(pack.x[i])) : padding;
        }
    }
};

struct Pair {
    SummaryOf<false> scores;
    SummaryOf<true> reference;
};

// Leaves the summaries of a row in each lane of its team. A row without a label is not read.
INLINE Pair scan_row(const Args& a, Row<SCORE> scores, Row<REFERENCE> reference, int label) {
    Pair p = {SummaryOf<false>::empty(a.temperature), SummaryOf<true>::empty(1)};
    const int columns = label < 0 ? 0 : int(a.columns);
    for (int at = threadIdx.x % TEAM * PACK; at < columns; at += TEAM * CHUNK) {
        const auto column = [=](int j) { return at + j / PACK * TEAM * PACK + j % PACK; };
        REAL x[CHUNK], y[CHUNK];
        scores.load(x, column, columns, PADDING);
        reference.load(y, column, columns, REFERENCE_PADDING);
        const Scores first = p.scores.rising_to(p.scores.lead(x, column, label, scores.truth));
        const Scores second = p.reference.rising_to(p.reference.lead(y, column, label, reference.truth));
        p.scores.reduce(x, column, label, first.top, y, second);
        p.reference.reduce(y, column, label, second.top, x, first);
    }
    const Scores first = p.scores.rising_to(team_max<TEAM>(p.scores.top));
    const Scores second = p.reference.rising_to(team_max<TEAM>(p.reference.top));
    p.scores.merge_lanes<TEAM>(first.top, second);
    p.reference.merge_lanes<TEAM>(second.top, first);
    return p;
}

KERNEL scan(const Args a) {
    __shared__ Shared shared;
    Tally tally(shared);

    const Run run(a, TEAMS, blockIdx.x * WARPS + threadIdx.x / 32, gridDim.x * WARPS);
    const int lane = threadIdx.x % 32;
    for (u32 first = run.begin; first < run.end; first += 32) {
        const u32 mine = first + lane % TEAM * TEAMS + lane / TEAM;
        Side side;
        side.load(a, min(mine, run.end - 1));
        const int label = mine < run.end ? true_class(a, side) : -1;
        const Row<SCORE> scores(side.place.scores(a), a.score_column, label);
        const Row<REFERENCE> reference(side.place.reference(a), a.reference_column, label);

        Pair own = {};
        for (int round = 0; round < TEAM && first + round * TEAMS < run.end; round++) {
            const int its_label = __shfl_sync(ALL_LANES, label, round, TEAM);
            const Pair found = scan_row(a, scores.of_lane(round), reference.of_lane(round), its_label);
            if (lane % TEAM == round) own = found;
        }
        if (mine < run.end)
            tally.record(a, side, {{}, {}, scores.truth, own.scores, GIVEN_CHEAPEST ? a.cheapest[mine] : 0},
                         {{}, {}, reference.truth, own.reference});
    }
    tally.close(a);
}
