// Ranked counts: the positives and negatives at or above each distinct binary score.
// gpuloss/_ranking/keys.py describes the keys.
//
// REAL, KEY  a score and an integer of its size     MASS, WEIGHTED  the weights
// PAYLOAD, CARRIES_MASS  what is sorted along with each key: its weight, or else its row
#include "ranking.cuh"

constexpr int ITEMS = 16;
constexpr KEY SIGN = KEY(1) << (8 * sizeof(KEY) - 1);

// A stretch of sorted keys: the weight of either class, the same up to its last point, and its points.
//
// Stretches are only ever joined in order, and nested in the same way. So although the sums are of floats, they never
// step backwards, and stand still where a class has no weight. A light row is not lost to a heavy one behind it.
struct Stretch {
    double tp, fp, point_tp, point_fp;
    i64 points;

    INLINE Stretch then(const Stretch& next) const {
        return {tp + next.tp, fp + next.fp, next.points ? tp + next.point_tp : point_tp,
                next.points ? fp + next.point_fp : point_fp, points + next.points};
    }
};

struct Args {
    const KEY* score;
    const i8* mark;  // 0 for a row that does not count, else the label plus one
    const MASS* mass;  // by row for split; afterwards in the order of the keys
    KEY* keys;
    PAYLOAD* payload;
    double* tally;  // keys in front, keys at the back, negatives, positives; points, wrong pairs, precision
    Stretch* stretches;  // for each block: its keys before each of its warps, and then all of them
    double* counts;  // 2 x length
    double* thresholds;
    i64 rows, key_step, payload_step, mass_step, front, gap, length;
    double skew;
};

KERNEL split(const Args a) {
    const int lane = own_lane();
    double weight[2] = {};
    for (i64 first = thread_index() / 32 * 32 * ITEMS; first < a.rows; first += thread_count() * ITEMS) {
        KEY bits[ITEMS];
        int mark[ITEMS], n_front = 0, n_back = 0;
#pragma unroll
        for (int j = 0; j < ITEMS; j++) {
            const i64 i = first + j * 32 + lane;
            bits[j] = i < a.rows ? a.score[i] : 0, mark[j] = i < a.rows ? a.mark[i] : 0;
        }
#pragma unroll
        for (int j = 0; j < ITEMS; j++) n_back += mark[j] && bits[j] > SIGN, n_front += mark[j] && bits[j] <= SIGN;
        n_front = team_sum(n_front), n_back = team_sum(n_back);
        const double claimed = lane < 2 ? atomicAdd(a.tally + lane, double(lane ? n_back : n_front)) : 0;
        i64 front = i64(__shfl_sync(ALL_LANES, claimed, 0)),
            back = a.rows - n_back - i64(__shfl_sync(ALL_LANES, claimed, 1));
#pragma unroll
        for (int j = 0; j < ITEMS; j++) {
            const bool below = bits[j] > SIGN;  // -0.0 is not
            const u32 to_front = __ballot_sync(ALL_LANES, mark[j] && !below),
                      to_back = __ballot_sync(ALL_LANES, mark[j] && below);
            const i64 i = first + j * 32 + lane,
                      at = (below ? back : front) + __popc((below ? to_back : to_front) & lanes_below());
            front += __popc(to_front), back += __popc(to_back);
            if (!mark[j]) continue;
            const MASS mass = WEIGHTED ? a.mass[i] : 1;
            weight[0] += mark[j] == 1 ? mass : 0, weight[1] += mark[j] == 2 ? mass : 0;
            a.keys[at * a.key_step] = (below ? bits[j] : ~bits[j]) << 1 | (mark[j] - 1);
            if (a.payload) a.payload[at * a.payload_step] = CARRIES_MASS ? PAYLOAD(mass) : PAYLOAD(i);
        }
    }
    const double negatives = team_sum(weight[0]), positives = team_sum(weight[1]);
    if (lane < 2) atomicAdd(a.tally + 2 + lane, lane ? positives : negatives);
}

struct Item {
    KEY key = 0;
    double weight = 0;
    bool is_point = false;  // the last of its score

    INLINE Item(const Args& a, i64 i) {
        if (i >= a.rows) return;
        const i64 at = i < a.front ? i : i + a.gap;
        key = a.keys[at * a.key_step], weight = WEIGHTED ? a.mass[at * a.mass_step] : 1;
        is_point = i + 1 == a.front || i + 1 == a.rows || (key ^ a.keys[(at + 1) * a.key_step]) > 1;
    }
};

// The sum over this lane and those below it. In each round, the upper half of a team adds the lower half's total.
INLINE double running(double x) {
    if (!WEIGHTED) return __popc(__ballot_sync(ALL_LANES, x != 0) & (lanes_below() << 1 | 1));
#pragma unroll
    for (int half = 1; half < 32; half *= 2)
        if (const double lower = __shfl_sync(ALL_LANES, x, own_lane() ^ half | half - 1); own_lane() & half) x += lower;
    return x;
}

// A warp goes through its share of the keys. At each point, `visit` gets the share so far, but for that point's mark.
template <class Visit>
INLINE Stretch walk(const Args& a, Visit visit) {
    const i64 share = (a.rows / (4 * thread_count()) + 1) * 4 * 32, begin = thread_index() / 32 * share;
    Stretch done = {};
    for (i64 first = begin; first < min(begin + share, a.rows); first += 4 * 32) {
        const i64 i = first + own_lane();
        const Item items[4] = {{a, i}, {a, i + 32}, {a, i + 64}, {a, i + 96}};
#pragma unroll
        for (int u = 0; u < 4; u++) {
            const double gain = items[u].key & 1 ? items[u].weight : 0;
            const double tp = done.tp + running(gain), fp = done.fp + running(items[u].weight - gain);
            const auto through = [&](int lane, u32 points) -> Stretch {
                const int last = 31 - __clz(points | 1);
                const double point_tp = __shfl_sync(ALL_LANES, tp, last), point_fp = __shfl_sync(ALL_LANES, fp, last);
                return {__shfl_sync(ALL_LANES, tp, lane), __shfl_sync(ALL_LANES, fp, lane),
                        points ? point_tp : done.point_tp, points ? point_fp : done.point_fp,
                        done.points + __popc(points)};
            };
            const u32 points = __ballot_sync(ALL_LANES, items[u].is_point);
            const Stretch here = through(own_lane(), points & lanes_below());
            if (items[u].is_point) visit(here, items[u].key, i + 32 * u);
            done = through(31, points);
        }
    }
    return done;
}

KERNEL measure(const Args a) {
    __shared__ Stretch shares[WARPS];
    const Stretch own = walk(a, [](auto...) {});
    if (own_lane() == 0) shares[threadIdx.x / 32] = own;
    __syncthreads();
    if (threadIdx.x > WARPS) return;
    Stretch before = {};
    for (int warp = 0; warp < threadIdx.x; warp++) before = before.then(shares[warp]);
    a.stretches[blockIdx.x * (WARPS + 1) + threadIdx.x] = before;
    if (threadIdx.x == WARPS) atomicAdd(a.tally + 4, double(before.points));
}

// On the grid of `measure`: write the points from index 1 on or, without `counts`, sum the terms of the areas.
KERNEL points(const Args a) {
    __shared__ Stretch ahead;
    if (threadIdx.x == 0) {
        Stretch blocks = {};
#pragma unroll 8
        for (int block = 0; block < blockIdx.x; block++) blocks = blocks.then(a.stretches[block * (WARPS + 1) + WARPS]);
        ahead = blocks;
    }
    __syncthreads();
    const Stretch warps = a.stretches[blockIdx.x * (WARPS + 1) + threadIdx.x / 32];
    double wrong = 0, gained = 0;
    walk(a, [&](const Stretch& here, KEY key, i64 i) {
        const auto [tp, fp, tp_before, fp_before, before] = ahead.then(warps.then(here));
        if (a.counts) {
            a.counts[1 + before] = tp, a.counts[a.length + 1 + before] = fp;
            a.thresholds[1 + before] = bit_cast<REAL>(KEY(key >> 1 ^ SIGN - (i < a.front)));
        } else {
            wrong += wrong_pairs(tp - tp_before, fp - fp_before, fp);
            if (tp > tp_before) gained += precision_gained(tp - tp_before, tp, a.skew * fp);
        }
    });
    add_together(a.tally, 5, wrong), add_together(a.tally, 6, gained);
    if (a.counts && thread_index() == 0) a.counts[0] = a.counts[a.length] = 0, a.thresholds[0] = infinity();
}
