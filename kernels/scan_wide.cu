// A team of lanes streams each contiguous row with 16-byte loads, beside any reference's.
//
// A warp takes up to 32 rows at a time and each lane owns one: it reads the label and
// the true-class score first, and afterwards the unaligned ends, the terms and the
// tally. So everything that is per row runs 32 rows wide.
//
// TEAM     threads on one row: 2 to 32, or the whole block
// V        columns in a vector
// DEPTH    vectors that each thread has in flight from each matrix
// ALIGNED  every row is a whole number of aligned vectors
#include "tally.cuh"

constexpr bool WHOLE_BLOCK = TEAM > 32;
constexpr int LANES = WHOLE_BLOCK ? 32 : TEAM;
constexpr int TEAMS = 32 / LANES;  // in a warp

// Columns before a row's first aligned vector of scores. Rows here are longer than that.
INLINE int head_of(const Row& row) { return ALIGNED ? 0 : int(-u64(row.scores.start) / sizeof(SCORE) % V); }

// The vectors of one matrix's row from the column `head`, and what one lane has seen of them.
template <class STORED, bool OF_REFERENCE>
struct Body {
    using Found = SummaryOf<REAL, OF_REFERENCE>;
    struct alignas(V * sizeof(STORED) < 16 ? V * sizeof(STORED) : 16) Vector {
        u32 words[V * sizeof(STORED) / 4];  // so that narrow types stay packed in registers
    };

    RowOf<STORED, OF_REFERENCE> row;
    int head, leader_at = -1;
    REAL below;  // x >= truth is !(x <= below); at -inf, NaN makes that always true
    Vector loaded[DEPTH] = {}, leader = {};
    float beaten[2] = {};  // a float comparison and add is the cheapest count; a lane sees under 2^24

    INLINE Body(const RowOf<STORED, OF_REFERENCE>& row, int head) : row(row), head(head) {
        below = row.truth == -infinity() ? not_a_number() : nextafter(row.truth, REAL(-infinity()));
    }

    // A reference whose rows are aligned unlike those of the scores is read one value at a time.
    INLINE Vector vector(int at) const {
        const STORED* start = row.start + head;
        if (ALIGNED || !OF_REFERENCE || u64(start) % alignof(Vector) == 0) return ((const Vector*)start)[at];
        Pack<STORED, V> values;
#pragma unroll
        for (int j = 0; j < V; j++) values.x[j] = start[at * V + j];
        return bit_cast<Vector>(values);
    }

    INLINE Score element(const Vector& v, int at, int j) const {
        const u32* word = &v.words[j * sizeof(STORED) / 4];
        const u32 moved = *word >> (j * sizeof(STORED) % 4 * 8);
        STORED x;
        memcpy(&x, sizeof x < 4 ? &moved : word, sizeof x);
        return row.score(x, head + at * V + j);
    }

    // Unpacks the loaded vectors, and returns the new top. Ties with the true class count in the
    // vectors `before` the one that holds it.
    template <class Test>
    INLINE REAL lead(Score (&x)[DEPTH * V], int first, Test exists, int before, REAL top) {
#pragma unroll
        for (int d = 0; d < DEPTH; d++) {
            const int at = first + d * TEAM;
            const REAL bar = at < before ? below : row.truth;
            REAL largest;
#pragma unroll
            for (int j = 0; j < V; j++) {
                const REAL score = (x[d * V + j] = exists(at) ? element(loaded[d], at, j) : row.padding()).shifted;
                largest = j ? max(largest, score) : score;
                if (Found::needs_rank) beaten[j % 2] += !(score <= bar) ? 1.0f : 0.0f;
            }
            if (Found::needs_predicted && exists(at) && largest > top) leader = loaded[d], leader_at = at;
            top = max(top, largest);
        }
        return top;
    }

    INLINE void close(Found& s) const {
#pragma unroll
        for (int j = V - 1; j >= 0 && Found::needs_predicted; j--)
            if (leader_at >= 0 && element(leader, leader_at, j).shifted == s.top) s.predicted = head + leader_at * V + j;
        s.rank = int(beaten[0]) + int(beaten[1]);
    }

    // The ties that come before the true class inside its own vector.
    INLINE void count_ties(Found& s, int label) const {
        const int at = (label - head) / V;
        const Vector own = vector(at);
#pragma unroll
        for (int j = 0; j < V - 1; j++) s.rank += j < (label - head) % V && element(own, at, j).shifted == row.truth;
    }
};

// One lane's share of a row's whole vectors.
INLINE Summary<REAL> scan_body(const Row& row, int columns, Summary<REAL> s) {
    const int head = head_of(row), vectors = row.label < 0 ? 0 : (columns - head) / V;
    const int before = min(max(row.label - head, 0) / V, vectors);
    Body scores(row.scores, head);
    Body reference(row.reference, head);
    const auto chunk = [&](int at, auto exists) {
#pragma unroll
        for (int d = 0; d < DEPTH; d++) {
            if (exists(at + d * TEAM)) scores.loaded[d] = scores.vector(at + d * TEAM);
            if (exists(at + d * TEAM) && PAIRED) reference.loaded[d] = reference.vector(at + d * TEAM);
        }
        Chunk<DEPTH * V> x = {};
        const REAL top = scores.lead(x.scores, at, exists, before, s.scores.top);
        const REAL reference_top = PAIRED ? reference.lead(x.reference, at, exists, before, s.reference.top) : 0;
        s.reduce(x, [=](int j) { return head + (at + j / V * TEAM) * V + j % V; }, row.label, top, reference_top);
    };
    // Whole chunks skip the bounds checks. The test is the same for a whole team.
    int at = 0;
    for (; at + DEPTH * TEAM <= vectors; at += DEPTH * TEAM) chunk(at + threadIdx.x % TEAM, [](int) { return true; });
    if (at < vectors) chunk(at + threadIdx.x % TEAM, [=](int v) { return v < vectors; });
    scores.close(s.scores), reference.close(s.reference);
    return s;
}

// The owner's share: the unaligned ends, and ties inside the true class's vector.
INLINE Summary<REAL> scan_rest(const Row& row, int columns, Summary<REAL> s) {
    const int head = head_of(row), tail = columns - (columns - head) % V;
    const auto column = [=](int j) { return j >= V - 1 ? tail + j - (V - 1) : j < head ? j : columns; };
    if (!ALIGNED) s.load_and_add<2 * (V - 1)>(row, column, [=](int own) { return own < columns; });
    if (row.label >= head && row.label < tail) {
        if (NEED_RANK) Body(row.scores, head).count_ties(s.scores, row.label);
        if (REFERENCE_NEED_RANK) Body(row.reference, head).count_ties(s.reference, row.label);
    }
    return s;
}

// In each round, a team scans the row of one of its lanes. That lane gets what the team found in its warp.
template <class R, class Scan>
INLINE Summary<R> in_rounds(const Row& row, Summary<R> own, Scan scan) {
    for (int round = 0; round < LANES; round++) {
        const bool is_mine = threadIdx.x % LANES == round;
        if (!__any_sync(ALL_LANES, is_mine && row.label >= 0)) continue;
        const auto take = [=](auto& matrix) {
            matrix.start = decltype(matrix.start)(__shfl_sync(ALL_LANES, u64(matrix.start), round, LANES));
            matrix.truth = __shfl_sync(ALL_LANES, matrix.truth, round, LANES);
        };
        Row theirs = row;
        theirs.label = __shfl_sync(ALL_LANES, row.label, round, LANES);
        take(theirs.scores);
        if (PAIRED) take(theirs.reference);
        Summary<R> part = scan(theirs);
        part.template merge_lanes<LANES>();
        if (is_mine) own = part;
    }
    return own;
}

KERNEL scan(const Args a) {
    __shared__ Shared shared;
    Tally tally(shared);

    // Each warp, or each block if it is one team, takes an equal run of whole rounds.
    const i64 workers = gridDim.x * (WHOLE_BLOCK ? 1 : WARPS), rounds = (a.rows + TEAMS - 1) / TEAMS;
    const i64 worker = WHOLE_BLOCK ? blockIdx.x : blockIdx.x * WARPS + threadIdx.x / 32;
    const u32 end = u32(min(rounds * (worker + 1) / workers * TEAMS, a.rows));
    const int lane = threadIdx.x % 32, columns = int(a.columns);
    const auto empty = Summary<REAL>::empty(a);
    const bool owner = !WHOLE_BLOCK || threadIdx.x < 32;

    for (u32 first = u32(rounds * worker / workers * TEAMS); first < end; first += 32) {
        const u32 mine = first + lane % LANES * TEAMS + lane / LANES;  // so a round reads neighbouring rows
        Side side;
        side.load(a, min(mine, end - 1));
        Row row(a, side.place, mine < end ? true_class(a, side) : -1);
        row.fetch_truth();

        auto s = in_rounds(row, empty, [&](const Row& theirs) { return scan_body(theirs, columns, empty); });
        if (owner && row.label >= 0) s.merge(scan_rest(row, columns, empty));
        if (WHOLE_BLOCK) s.merge_warps();
        s.refine(row, [&](auto doubtful) {
            const auto share = [&](auto theirs) { return Summary<double>::of<2>(a, theirs, threadIdx.x % TEAM, TEAM); };
            auto exact = in_rounds(doubtful, Summary<double>::empty(a), share);
            if (WHOLE_BLOCK && __any_sync(ALL_LANES, doubtful.label >= 0)) exact.merge_warps();
            return exact;
        });
        if (owner && mine < end) tally.record(a, side, row, s, GIVEN_CHEAPEST ? a.cheapest[mine] : 0);
    }
    tally.close(a);
}
