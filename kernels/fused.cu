// The frame into which gpuloss/_backend/fusion.py pastes a formula.
//
// FIRST_SUMS(X), SECOND_SUMS(X)  (index, stage, term) of each sum along either table
// OUTPUTS(X)                     (index, expression) of each result
#include "numbers.cuh"

struct Args {
    const double* first;
    const double* second;
    const double* prefix;
    double* out;  // zeroed; the prefix, the results, then each slot's sums
    i64 first_step, first_length, second_step, second_length;
    i64 shorter, ahead, sums_at, slots, parts, stage;
    double parameter;
};

INLINE double at_least(double x, double floor) { return x < floor ? floor : x; }  // NaN stays NaN

#define OPEN_SLOT \
    double* sums = a.out + a.sums_at + slot * N_SUMS; \
    const auto first = [&](int column, i64 k) { return a.first[column * a.first_step + slot * a.first_length + k]; }; \
    const auto second = [&](int column, i64 k) { \
        return a.second[column * a.second_step + slot * a.second_length + k]; \
    };

// One stage's sums. Each of a slot's `parts` is a warp.
KERNEL reduce(const Args a) {
    for (i64 warp = thread_index() / 32; warp < a.slots * a.parts; warp += thread_count() / 32) {
        const i64 slot = warp / a.parts, begin = warp % a.parts * 32 + threadIdx.x % 32;
        OPEN_SLOT
        double partial[N_SUMS] = {};
#define ADD(i, own_stage, ...) \
    if (a.stage == own_stage) partial[i] += __VA_ARGS__;
        for (i64 k = begin; k < a.first_length - a.shorter; k += 32 * a.parts) {
            FIRST_SUMS(ADD)
        }
        for (i64 k = begin; k < a.second_length - a.shorter; k += 32 * a.parts) {
            SECOND_SUMS(ADD)
        }
#pragma unroll
        for (int i = 0; i < N_SUMS; i++)
            if (const double x = team_sum(partial[i]); threadIdx.x % 32 == 0 && x != 0) atomicAdd(sums + i, x);
    }
}

KERNEL finish(const Args a) {
    if (thread_index() < a.ahead) a.out[thread_index()] = a.prefix[thread_index()];
    for (i64 slot = thread_index(); slot < a.slots; slot += thread_count()) {
        OPEN_SLOT
#define STORE(i, ...) a.out[a.ahead + i * a.slots + slot] = __VA_ARGS__;
        OUTPUTS(STORE)
    }
}
