// The table of sorted positives that place.cu searches, and the sums along it.
// gpuloss/_ranking/cpu/placement.py describes it. Here tied positives keep an entry each, and the
// first of them gets the weight of all, so the table's size is known before the sort.
//
// CELLS  marks and groups are by cell (multilabel), not by row     MARK, KEY  their types
// COUNTS  the negatives have been counted in `cells`; otherwise `cells` is to be filled
#include "ranking.cuh"

struct Args {
    const MARK* marks;
    const KEY* true_keys;
    const double* masses;
    const i32* members;  // the group of each row or cell
    u64* claims;  // the number of positives, and then where each warp puts its own
    double* keys;
    i32* slots;
    double* weights;
    double* gains;
    Frame* frames;
    u32* guide;
    double* cells;  // two for each entry: the gap below it, and itself
    double* heads;  // 2 x runs
    double* sums;  // 4 x n_slots
    double* points;  // 2 x 2 size, if wanted: for each entry, the counts after its tie and after its gap
    i64 every_point;  // whether negatives get entries too, of no weight
    i64 n_marks, n_columns, slots_in_group, column_slots, n_slots, size, run, runs;
};

// It runs twice on the same grid: without `keys` to count, and then to write.
KERNEL collect(const Args a) {
    u64* claim = a.claims + 1 + thread_index() / 32;
    u64 next = a.keys ? a.n_slots + *claim : 0;
#pragma unroll 4
    for (i64 i = thread_index(); i - own_lane() < a.n_marks; i += thread_count()) {
        const int mark = i < a.n_marks ? a.marks[i] : 0;
        const bool positive = CELLS ? mark == 2 : mark, listed = a.every_point ? mark : positive;
        const u32 found = __ballot_sync(ALL_LANES, listed);
        const u64 at = next + __popc(found & lanes_below());
        next += __popc(found);
        if (!listed || !a.keys) continue;
        const i64 column = CELLS ? i % a.n_columns : mark - 1, group = a.members ? a.members[i] : 0;
        a.keys[at] = a.true_keys[i], a.slots[at] = group * a.slots_in_group + column * a.column_slots;
        if (a.weights) a.weights[at] = !positive ? 0 : a.masses ? a.masses[i] : 1;
    }
    if (!a.keys && own_lane() == 0) *claim = atomicAdd(a.claims, next);
    for (i64 slot = thread_index(); a.keys && slot < a.n_slots; slot += thread_count())
        a.keys[slot] = bit_cast<double>(~0ull >> 1), a.slots[slot] = slot;  // a NaN without a sign sorts last
}

KERNEL frame(const Args a) {
    for (i64 slot = thread_index(); slot < a.n_slots; slot += thread_count()) {
        const u32 start = first_where(0, a.size, [&](u32 i) { return a.slots[i] >= slot; }),
                  stop = first_where(start, a.size, [&](u32 i) { return a.slots[i] > slot; });
        const double low = position_of(a.keys[start]), last = BUCKETS * (stop - start) - 1;
        const double scale = stop - start > 2 ? last / (position_of(a.keys[stop - 2]) - low) : 0;
        a.frames[slot] = {low, scale < infinity() ? scale : 0, double(BUCKETS * start), last};
    }
    if (thread_index() == 0) a.guide[BUCKETS * a.size] = a.size;
}

// A thread fills one entry's share of the guide, and gives its weight to the first entry of its tie.
KERNEL guide(const Args a) {
    for (i64 task = thread_index(); task - own_lane() < a.size; task += thread_count()) {
        const u32 i = min(task, a.size - 1);
        const Frame frame = a.frames[a.slots[i]];
        const u32 end = frame.end();
        for (u32 bucket = BUCKETS * i; task == i && bucket < BUCKETS * (i + 1); bucket++)
            a.guide[bucket] = first_where(frame.start(), end, [&](u32 j) { return frame.bucket(a.keys[j]) >= bucket; });
        const auto ties = [&](u32 j) { return a.keys[j] == a.keys[i]; };
        const u32 first = i > frame.start() && ties(i - 1) ? first_where(frame.start(), i, ties) : i;
        add_together(a.gains, first, i == end ? 0 : a.weights ? a.weights[i] : 1);
    }
}

// An entry's weights. `passed` is the negatives from its key up to the next one.
struct Entry {
    int slot = -1;
    double gain = 0, gap = 0, tied = 0, passed = 0;

    INLINE Entry(const Args& a, i64 i) {
        if (i >= a.size) return;
        slot = a.slots[i], gain = a.gains[i];
        if (!COUNTS) return;
        gap = a.cells[2 * i], tied = a.cells[2 * i + 1];
        if (a.keys[i] == a.keys[i]) passed = tied + a.cells[2 * i + 2];
    }
};

// A warp takes a run of entries. Its head is what it holds of the slot that it starts in.
KERNEL heads(const Args a) {
    const i64 run = thread_index() / 32;
    const int slot = Entry(a, run * a.run).slot;
    double tp = 0, fp = 0;
#pragma unroll 4
    for (i64 i = run * a.run + own_lane(); i < (run + 1) * a.run; i += 32)
        if (const Entry entry(a, i); entry.slot == slot) tp += entry.gain, fp += entry.passed;
    tp = team_sum(tp), fp = team_sum(fp);
    if (own_lane() < 2 && run < a.runs) a.heads[own_lane() * a.runs + run] = own_lane() ? fp : tp;
}

// Running sums from each slot's highest entry down. No sum mixes two slots, whose weights may be far apart.
KERNEL descend(const Args a) {
    const i64 run = thread_index() / 32, top = (run + 1) * a.run - 1;
    int slot = Entry(a, top).slot, summed = max(slot, 0);
    double tp = 0, fp = 0, sums[4] = {};
    for (i64 later = run + 1 + own_lane(); later < a.runs && a.slots[later * a.run] == slot; later += 32)
        tp += a.heads[later], fp += a.heads[a.runs + later];
    tp = team_sum(tp), fp = team_sum(fp);
    for (i64 i = top - own_lane(); i >= run * a.run; i -= 32) {
        const Entry entry(a, i);
        const bool carries = own_lane() == 0 && entry.slot == slot;
        tp = entry.gain + (carries ? tp : 0), fp = entry.passed + (carries ? fp : 0);
#pragma unroll
        for (int step = 1; step < 32; step *= 2) {
            const double more_tp = __shfl_up_sync(ALL_LANES, tp, step), more_fp = __shfl_up_sync(ALL_LANES, fp, step);
            if (__shfl_up_sync(ALL_LANES, entry.slot, step) == entry.slot && own_lane() >= step)
                tp += more_tp, fp += more_fp;
        }
        if (entry.slot >= 0) {
            const double terms[4] = {entry.gain, entry.gap + entry.tied, wrong_pairs(entry.gain, entry.tied, fp),
                                     precision_gained(entry.gain, tp, fp)};
#pragma unroll
            for (int c = 0; c < (COUNTS ? 4 : 1); c++) {
                if (entry.slot != summed && sums[c] != 0) atomicAdd(a.sums + c * a.n_slots + summed, sums[c]);
                sums[c] = terms[c] + (entry.slot == summed ? sums[c] : 0);
            }
            summed = entry.slot;
            if (!COUNTS) a.cells[2 * i] = tp, a.cells[2 * i + 1] = tp - entry.gain / 2;
            if (a.points) {
                const Frame frame = a.frames[entry.slot];
                double *tps = a.points + 2 * (frame.end() - i + frame.start()), *fps = tps + 2 * a.size;
                tps[0] = tps[1] = tp, fps[0] = fp, fps[1] = fp + entry.gap;
            }
        }
        slot = __shfl_sync(ALL_LANES, entry.slot, 31);
        tp = __shfl_sync(ALL_LANES, tp, 31), fp = __shfl_sync(ALL_LANES, fp, 31);
    }
#pragma unroll
    for (int c = 0; c < (COUNTS ? 4 : 1); c++) add_together(a.sums + c * a.n_slots, summed, sums[c]);
}
