// What a thread does with a row once it is scanned: the checks, the terms and the tally.
// gpuloss/_scan/cuda_code.py prints them from their definitions, and totals.py has the layout.
//
// TRUE_CLASS  returns the row's class, unless it does SKIP or REFUSE
// RECORD      checks the row, writes out its terms, and adds them to the tables
// TABLES(X)   each table's name, and its cells and copies in shared memory
#include "summary.cuh"
#include "tables.cuh"

enum Header { FIRST_FAULT, FAULT_BATCH, FAULT_BATCH_START, SAW_MINUS_ONE, SAW_ZERO, FIRST_INFINITE };

// The first and last scores of a binary row, or its hard predictions, as they are stored.
struct Ends {
    SCORE scores[2];
    REFERENCE reference[2];
};

// Negative if the row is ignored or its label is bad. Its scores are then not read.
INLINE int true_class(const Args& a, const Side& side) {
#define SKIP return -1
#define REFUSE(fault) return -1
    TRUE_CLASS
#undef SKIP
#undef REFUSE
}

struct Shared {
#define DECLARE(name, cells, copies) Table<cells, copies> name;
    TABLES(DECLARE)
};

// A thread keeps its first bad row to itself until the end, so that a batch of NaN causes no storm of atomics.
struct Tally {
    static constexpr i64 NONE = 1ll << 53;
    Shared& shared;
    i64 first_fault = NONE, first_infinite = NONE;
    bool minus_one = false, zero = false;

    INLINE Tally(Shared& tables) : shared(tables) {
#define CLEAR(name, cells, copies) shared.name.clear();
        TABLES(CLEAR)
        __syncthreads();  // no thread adds before all have cleared
    }

    INLINE void refuse(const Args& a, i64 position, int fault) {
        first_fault = min(first_fault, (a.batch_start + position) * 16 + fault);
    }

    INLINE void record(const Args& a, const Side& side, const Row& row, const Summary<REAL>& summary, int cheapest,
                       const Ends& ends = {}) {
        const i64 position = side.place.position(a);
#define SKIP return
#define REFUSE(fault) return refuse(a, position, fault)
        RECORD
    }

    // The header holds 2^53 - x, so that zeroed memory means "none" and the largest is
    // the first. Positive doubles order as their bits do.
    static INLINE void keep_least(double* cell, i64 x) { atomicMax((u64*)cell, bit_cast<u64>(double(NONE - x))); }

    INLINE void close(const Args& a) {
        if (first_fault != NONE) {
            keep_least(a.totals + FIRST_FAULT, first_fault);
            keep_least(a.totals + FAULT_BATCH, a.batch);
            keep_least(a.totals + FAULT_BATCH_START, a.batch_start);
        }
        if (first_infinite != NONE) keep_least(a.totals + FIRST_INFINITE, a.batch_start + first_infinite);
        if (minus_one) a.totals[SAW_MINUS_ONE] = 1;
        if (zero) a.totals[SAW_ZERO] = 1;
        __syncthreads();  // every thread has added its last row
#define FLUSH(name, cells, copies) shared.name.flush(a.totals + a.name##_at, int(a.name##_counts));
        TABLES(FLUSH)
    }
};
