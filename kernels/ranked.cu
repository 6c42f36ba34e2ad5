// Ranked counts: the positives and negatives at or above each distinct binary score.
//
// A key is a score's magnitude with the label in the bit that the sign leaves free.
// Scores of either sign are sorted apart, so that ascending keys are descending scores.
//
// REAL, KEY  a score and an integer of its size     MASS, WEIGHTED  the weights
// PAYLOAD    what is sorted along with each key
#include "numbers.cuh"

enum Payload { NOTHING, MASS_BITS, ROW };
constexpr int ITEMS = 16, TILE = 2048;
constexpr KEY SIGN = KEY(1) << (8 * sizeof(KEY) - 1);

struct Args {
    const REAL* score;
    const i8* mark;  // 0 for a row that does not count, else the label plus one
    const MASS* mass;  // by row for split; afterwards in the order of the keys
    KEY* keys;
    u32* payload;
    double* tally;  // keys in front, keys at the back, weight of the negatives, of the positives
    i64* tiles;  // 3 x (n_tiles + 1): each tile's positives, negatives and points, or their running sum
    double* counts;  // 2 x length
    double* thresholds;
    i64 rows, key_step, payload_step, mass_step, front, gap, n_tiles, first_tile, last_tile, length;
    double negative_scale, positive_scale;
};

template <class To, class From>
INLINE To same_bits(From x) {
    To y;
    memcpy(&y, &x, sizeof y);
    return y;
}

// Keys of scores from zero up fill the array from the front, the others from the back.
KERNEL split(const Args a) {
    const int lane = threadIdx.x % 32;
    double weight[2] = {};
    for (i64 first = thread_index() / 32 * 32 * ITEMS; first < a.rows; first += thread_count() * ITEMS) {
        KEY bits[ITEMS];
        int mark[ITEMS], n_front = 0, n_back = 0;
#pragma unroll
        for (int j = 0; j < ITEMS; j++) {
            const i64 i = first + j * 32 + lane;
            bits[j] = i < a.rows ? same_bits<KEY>(a.score[i]) : 0, mark[j] = i < a.rows ? a.mark[i] : 0;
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
            if (PAYLOAD != NOTHING)
                a.payload[at * a.payload_step] = PAYLOAD == ROW ? u32(i) : __float_as_uint(float(mass));
        }
    }
    const double negatives = team_sum(weight[0]), positives = team_sum(weight[1]);
    if (lane < 2) atomicAdd(a.tally + 2 + lane, lane ? positives : negatives);
}

// Weights are summed as 62-bit fixed-point numbers. A parallel sum of floats could step
// backwards in its last bit, and would differ from run to run.
struct Item {
    KEY key = 0;
    i64 positive = 0, negative = 0;
    bool is_point = false;  // the last of its score

    INLINE Item(const Args& a, i64 i) {
        if (i >= a.rows) return;
        const i64 at = i < a.front ? i : i + a.gap;
        key = a.keys[at * a.key_step];
        is_point = i + 1 == a.front || i + 1 == a.rows || (key ^ a.keys[(at + 1) * a.key_step]) > 1;
        const i64 weight =
            WEIGHTED ? i64(ceil(a.mass[at * a.mass_step] * (key & 1 ? a.positive_scale : a.negative_scale))) : 1;
        positive = key & 1 ? weight : 0, negative = key & 1 ? 0 : weight;
    }
};

KERNEL count_tiles(const Args a) {
    for (i64 tile = thread_index() / 32; tile < a.n_tiles; tile += thread_count() / 32) {
        i64 sums[3] = {};
#pragma unroll 8
        for (int j = threadIdx.x % 32; j < TILE; j += 32) {
            const Item item(a, tile * TILE + j);
            sums[0] += item.positive, sums[1] += item.negative, sums[2] += item.is_point;
        }
#pragma unroll
        for (int c = 0; c < 3; c++)
            if (const i64 sum = team_sum(sums[c]); threadIdx.x % 32 == 0) a.tiles[c * (a.n_tiles + 1) + tile + 1] = sum;
    }
}

// Adds a warp's values to `base`, and returns what it was just after this lane's.
INLINE i64 advance(i64& base, i64 x) {
    if (!WEIGHTED) {
        const u32 ones = __ballot_sync(ALL_LANES, x);
        const i64 own = base + __popc(ones & lanes_below()) + x;
        base += __popc(ones);
        return own;
    }
#pragma unroll
    for (int step = 1; step < 32; step *= 2)
        if (const i64 lower = __shfl_up_sync(ALL_LANES, x, step); threadIdx.x % 32 >= step) x += lower;
    const i64 own = base + x;
    base = __shfl_sync(ALL_LANES, own, 31);
    return own;
}

// The points of some tiles, from index 1 of the output on.
KERNEL points(const Args a) {
    const auto before = [&](int c, i64 tile) {
        return a.tiles[c * (a.n_tiles + 1) + tile] - a.tiles[c * (a.n_tiles + 1)];
    };
    const double positive_unit = 1 / a.positive_scale, negative_unit = 1 / a.negative_scale;
    for (i64 tile = a.first_tile + thread_index() / 32; tile < a.last_tile; tile += thread_count() / 32) {
        i64 positives = before(0, tile), negatives = before(1, tile),
            next = 1 + before(2, tile) - before(2, a.first_tile);
        for (int j = threadIdx.x % 32; j < TILE; j += 4 * 32) {
            const i64 i = tile * TILE + j;
            const Item items[4] = {{a, i}, {a, i + 32}, {a, i + 64}, {a, i + 96}};
#pragma unroll
            for (int u = 0; u < 4; u++) {
                const i64 tp = advance(positives, items[u].positive), fp = advance(negatives, items[u].negative);
                const u32 found = __ballot_sync(ALL_LANES, items[u].is_point);
                const i64 at = next + __popc(found & lanes_below());
                next += __popc(found);
                if (!items[u].is_point) continue;
                a.counts[at] = tp * positive_unit, a.counts[a.length + at] = fp * negative_unit;
                const KEY key = items[u].key;
                if (a.thresholds)
                    a.thresholds[at] = same_bits<REAL>(i + 32 * u < a.front ? KEY(~key) >> 1 : key >> 1 | SIGN);
            }
        }
    }
}
