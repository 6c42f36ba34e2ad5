// The frame into which gpuloss/_backend/cuda_formulas.py prints a formula.
//
// SUMS(X)     (index, round, length of its table, term) of each sum
// OUTPUTS(X)  (index, expression) of each result
#include "numbers.cuh"

struct Args {
    const double* prefix;
    double* out;  // the prefix, the results, then each slot's sums, which start as zeros
    i64 ahead, sums_at, slots, parts, longest, round;
    PRINTED_ARGUMENTS
};

// One round's sums. Each of a slot's `parts` is a warp.
KERNEL reduce(const Args a) {
    for (i64 warp = thread_index() / 32; warp < a.slots * a.parts; warp += thread_count() / 32) {
        const i64 slot = warp / a.parts;
        double* sums = a.out + a.sums_at + slot * N_SUMS;
        double partial[N_SUMS] = {};
#define ADD(i, own_round, length, ...) \
    if (a.round == own_round && position < length) partial[i] += __VA_ARGS__;
        for (i64 position = warp % a.parts * 32 + threadIdx.x % 32; position < a.longest; position += 32 * a.parts) {
            SUMS(ADD)
        }
#pragma unroll
        for (int i = 0; i < N_SUMS; i++)
            if (const double x = team_sum(partial[i]); threadIdx.x % 32 == 0 && x != 0) atomicAdd(sums + i, x);
    }
}

KERNEL finish(const Args a) {
    if (thread_index() < a.ahead) a.out[thread_index()] = a.prefix[thread_index()];
    for (i64 slot = thread_index(), position = 0; slot < a.slots; slot += thread_count()) {
        const double* sums = a.out + a.sums_at + slot * N_SUMS;
#define STORE(i, ...) a.out[a.ahead + i * a.slots + slot] = __VA_ARGS__;
        OUTPUTS(STORE)
    }
}
