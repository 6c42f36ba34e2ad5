// Bootstrap replicates as reweightings. A thread is one replicate and a block takes a
// run of rows, so every load of a row is a broadcast and no count is ever stored.
//
// TABLE  counts come from a table; otherwise they are Poisson, from a hash
// WEIGHTED, PRECISION  rows have weights; sum the precision too
#include "ranking.cuh"

struct Args {
    const u32* units;  // for each row: a row of the table, or a hash of its row or cluster
    const u8* table;
    const u32* replicate_keys;
    const i32* keys;  // entries x rows, as is `values`
    const double* values;
    const u8* flags;  // 1 for a positive, plus 2 for the last row of its score
    const i64* bounds;  // runs + 1
    const double* before;  // the positives and negatives ahead of each run
    const double* skews;  // the negatives' factor in each replicate
    double* out;
    i64 rows, replicates, entries, runs;
};

struct Replicate {
    i64 index, run;
    u32 key;

    INLINE Replicate(const Args& a, i64 task) {
        const i64 blocks = (a.replicates + THREADS - 1) / THREADS;
        index = task % blocks * THREADS + threadIdx.x, run = task / blocks;
        key = !TABLE && index < a.replicates ? a.replicate_keys[index] : 0;
    }

    INLINE int count(const Args& a, i64 row) const {
        return TABLE ? a.table[a.units[row] * a.replicates + index] : poisson_count(a.units[row], key);
    }
};

#define EACH_REPLICATE(r) \
    for (i64 task = blockIdx.x; task < (a.replicates + THREADS - 1) / THREADS * a.runs; task += gridDim.x) \
        if (const Replicate r(a, task); r.index < a.replicates)

// out[key][replicate] += count x value
KERNEL sums(const Args a) {
    EACH_REPLICATE (r) {
        for (i64 row = a.rows * r.run / a.runs; row < a.rows * (r.run + 1) / a.runs; row++) {
            const int count = r.count(a, row);
            for (i64 i = row; i < a.entries * a.rows; i += a.rows)
                if (const double value = a.values[i]; count && value != 0)
                    atomicAdd(a.out + a.keys[i] * a.replicates + r.index, count * value);
        }
    }
}

// Over rows in ranked order: out[positives, negatives, wrong pairs, precision][run][replicate]
KERNEL areas(const Args a) {
    EACH_REPLICATE (r) {
        const i64 at = r.run * a.replicates + r.index, step = a.runs * a.replicates;
        double tp = PRECISION ? a.before[at] : 0, fp = PRECISION ? a.before[step + at] : 0;
        const double skew = PRECISION ? a.skews[r.index] : 1;
        double gain = 0, tied = 0, wrong = 0, precision = 0;
#pragma unroll 4
        for (i64 row = a.bounds[r.run], end = a.bounds[r.run + 1]; row < end; row++) {
            const double weight = r.count(a, row) * (WEIGHTED ? a.values[row] : 1.0);
            const int flags = a.flags[row];
            if (flags & 1) gain += weight;
            else tied += weight;
            if (flags & 2) {
                tp += gain, fp += tied, wrong += wrong_pairs(gain, tied, fp);
                if (PRECISION && gain > 0) precision += precision_gained(gain, tp, skew * fp);
                gain = tied = 0;
            }
        }
        a.out[at] = tp, a.out[step + at] = fp, a.out[2 * step + at] = wrong, a.out[3 * step + at] = precision;
    }
}
