// A team of lanes streams each contiguous row with 16-byte loads.
//
// A warp takes up to 32 rows at a time and each lane owns one: it reads the label and
// the true-class score first, and afterwards the unaligned ends, the terms and the
// tally. So everything that is per row runs 32 rows wide.
//
// TEAM     threads on one row: 2 to 32, or the whole block
// DEPTH    loads that each has in flight
// ALIGNED  every row starts and ends on a 16-byte boundary
#include "tally.cuh"

constexpr int V = 16 / sizeof(SCORE);
constexpr int LANES = TEAM < 32 ? TEAM : 32;
constexpr int TEAMS = 32 / LANES;  // in a warp
struct alignas(16) Vector {
    u32 words[4];
};

// Element j, taken from whole words so that narrow types stay packed in registers.
INLINE REAL element(const Vector& v, int j) {
    SCORE x;
    if constexpr (sizeof(SCORE) >= 4) {
        memcpy(&x, &v.words[j * sizeof(SCORE) / 4], sizeof(SCORE));
    } else {
        const u32 shifted = v.words[j * sizeof(SCORE) / 4] >> (j * sizeof(SCORE) % 4 * 8);
        memcpy(&x, &shifted, sizeof(SCORE));
    }
    return widen(x);
}

// Columns before a row's first 16-byte boundary. Rows here are longer than that.
INLINE int head_of(const SCORE* scores) { return ALIGNED ? 0 : int(-u64(scores) % 16 / sizeof(SCORE)); }

// One lane's share of the aligned body. Ties with the true class count in the vectors
// before the one that holds it; the owner adds those inside that vector.
INLINE Summary scan_body(const SCORE* scores, int columns, int label, REAL truth, Summary s) {
    const int head = head_of(scores), vectors = label < 0 ? 0 : (columns - head) / V;
    const Vector* body = (const Vector*)(scores + head);
    const int before = min(max(label - head, 0) / V, vectors);
    // x >= truth is !(x <= below); at -inf, NaN makes that always true.
    const REAL below = truth == -infinity() ? not_a_number() : nextafter(truth, REAL(-infinity()));

    Vector leader = {};
    int leader_at = -1;
    float beaten[2] = {};  // a float comparison and add is the cheapest count; a lane sees under 2^24
    const auto chunk = [&](int at, auto is_loaded) {
        Vector loaded[DEPTH] = {};
#pragma unroll
        for (int d = 0; d < DEPTH; d++)
            if (is_loaded(at + d * TEAM)) loaded[d] = body[at + d * TEAM];
        REAL x[DEPTH * V], top = s.top;
#pragma unroll
        for (int d = 0; d < DEPTH; d++) {
            const REAL bar = at + d * TEAM < before ? below : truth;
            REAL largest;
#pragma unroll
            for (int j = 0; j < V; j++) {
                const REAL score = x[d * V + j] = is_loaded(at + d * TEAM) ? element(loaded[d], j) : PADDING;
                largest = j ? max(largest, score) : score;
                if (NEED_RANK) beaten[j % 2] += !(score <= bar) ? 1.0f : 0.0f;
            }
            if (NEED_PREDICTED && largest > top) leader = loaded[d], leader_at = at + d * TEAM;
            top = max(top, largest);
        }
        s.reduce(x, [=](int j) { return head + (at + j / V * TEAM) * V + j % V; }, label, top, x, {});
    };
    // Whole chunks skip the bounds checks. The test is the same for a whole team.
    int at = 0;
    for (; at + DEPTH * TEAM <= vectors; at += DEPTH * TEAM) chunk(at + threadIdx.x % TEAM, [](int) { return true; });
    if (at < vectors) chunk(at + threadIdx.x % TEAM, [=](int v) { return v < vectors; });

    if (NEED_PREDICTED && leader_at >= 0) {
#pragma unroll
        for (int j = V - 1; j >= 0; j--)
            if (element(leader, j) == s.top) s.predicted = head + leader_at * V + j;
    }
    s.rank = int(beaten[0]) + int(beaten[1]);
    return s;
}

// The owner's share: the unaligned ends, and ties inside the true class's vector.
INLINE Summary scan_rest(const SCORE* scores, int columns, int label, REAL truth, Summary s) {
    const int head = head_of(scores), tail = columns - (columns - head) % V;
    if (!ALIGNED) {
        const auto column = [=](int j) { return j >= V - 1 ? tail + j - (V - 1) : j < head ? j : columns; };
        REAL x[2 * (V - 1)];
#pragma unroll
        for (int j = 0; j < 2 * (V - 1); j++) x[j] = column(j) < columns ? REAL(widen(scores[column(j)])) : PADDING;
        s.add(x, column, label, truth);
    }
    if (NEED_RANK && label >= head && label < tail) {
        const Vector own = ((const Vector*)(scores + head))[(label - head) / V];
#pragma unroll
        for (int j = 0; j < V - 1; j++) s.rank += j < (label - head) % V && element(own, j) == truth;
    }
    return s;
}

KERNEL scan(const Args a) {
    __shared__ Shared shared;
    Tally tally(shared);

    // Each warp, or each block if it is one team, takes an equal run of rows.
    constexpr bool WHOLE_BLOCK = TEAM > 32;
    const i64 workers = gridDim.x * (WHOLE_BLOCK ? 1 : WARPS);
    const i64 worker = WHOLE_BLOCK ? blockIdx.x : blockIdx.x * WARPS + threadIdx.x / 32;
    const auto [begin, end] = Run(a, TEAMS, worker, workers);
    const int lane = threadIdx.x % 32, columns = int(a.columns);
    const Summary empty = Summary::empty(a.temperature);
    const bool owner = !WHOLE_BLOCK || threadIdx.x < 32;

    for (u32 first = begin; first < end; first += 32) {
        // In each round the warp's teams read neighbouring rows, each owned by a member.
        const u32 mine = first + lane % LANES * TEAMS + lane / LANES;
        Side side;
        side.load(a, min(mine, end - 1));
        const SCORE* scores = side.place.scores(a);
        const int label = mine < end ? true_class(a, side) : -1;
        const REAL truth = label < 0 ? 0 : REAL(widen(scores[label]));

        Summary body = empty;
        for (int round = 0; round < LANES && first + round * TEAMS < end; round++) {
            Summary part = scan_body((const SCORE*)__shfl_sync(ALL_LANES, u64(scores), round, LANES), columns,
                                     __shfl_sync(ALL_LANES, label, round, LANES),
                                     __shfl_sync(ALL_LANES, truth, round, LANES), empty);
            part.merge_lanes<LANES>(team_max<LANES>(part.top));
            if (lane % LANES == round) body = part;
        }
        Summary s = owner && label >= 0 ? scan_rest(scores, columns, label, truth, empty) : empty;
        s.merge(body);
        if (WHOLE_BLOCK) s.merge_warps();
        if (owner && mine < end) tally.record(a, side, {{}, {}, truth, s, GIVEN_CHEAPEST ? a.cheapest[mine] : 0});
    }
    tally.close(a);
}
