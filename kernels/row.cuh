// A scan's arguments, one row's findings, and the checks on them.
//
// FORM     multiclass, binary or hard labels     CLASSES  K if known at compile time, else 0
// IGNORED(v)  whether a label is left out        SIGNED   -1 may stand for class 0
// LABELS_PER_ROW  above 1 for multilabel input, whose cells are scanned as binary rows
#include "piece.cuh"

enum Form { MULTICLASS, BINARY, HARD };
enum Fault { BAD_LABEL, BAD_WEIGHT, BAD_GROUP, NAN_SCORE, INFINITE_SCORE, OUT_OF_RANGE, BAD_SUM, BAD_PREDICTION };
enum Header { FIRST_FAULT, FAULT_BATCH, FAULT_BATCH_START, SAW_MINUS_ONE, SAW_ZERO };

struct Args : Piece {
    double* header;
    double* class_table;
    double* pair_table;
    double* bin_table;
    double* level_table;
    u8* emitted;  // one array of `emitted_stride` values for each term in EMITS
    const double* cost;
    const REAL* regret;  // the cost matrix, transposed and rescaled for the argmin
    const double* thresholds;  // one for each label of multilabel input
    const i32* cheapest;  // by row of the piece, where a matrix product found it
    i64 classes, n_groups, bins, emitted_stride, batch, batch_start;
    double threshold, tolerance, cheapest_sign, cheapest_cut;
};

INLINE int classes(const Args& a) { return CLASSES ? CLASSES : int(a.classes); }

struct Row {
    int label;  // negative once the row is ignored or refused
    int slot, predicted, cheapest, rank;
    u32 bits;  // of a 16-bit binary score
    REAL truth, other, top, total, squares;
    double score;  // the one score of a binary row
    double weight;
};

// Remembers a thread's first bad row, so that a batch of NaN causes no storm of atomics.
struct Checker {
    static constexpr i64 NONE = 1ll << 53;
    i64 first = NONE;
    bool minus_one = false, zero = false;

    INLINE void refuse(const Args& a, Place place, Row& row, Fault fault) {
        first = min(first, (a.batch_start + place.position(a)) * 8 + fault);
        row.label = -1;
    }

    // A class index, or -1.
    template <class T>
    INLINE int decode(const Args& a, T v) {
        if (SIGNED) {
            zero |= v == 0;
            if (T(-1) < 0 && v == T(-1)) return minus_one = true, 0;
        }
        return v >= 0 && v < classes(a) && v == T(int(v)) ? int(v) : -1;
    }

    INLINE Row open(const Args& a, const Side& side) {
        Row row = {};
        row.label = -1;
        const auto v = value_of(side.label);
        if (IGNORED(double(v))) return row;
        row.label = decode(a, v);
        row.weight = WEIGHTED ? double(value_of(side.weight)) : 1.0;
        if (row.label < 0) refuse(a, side.place, row, BAD_LABEL);
        else if (WEIGHTED && !(row.weight >= 0 && row.weight < infinity())) refuse(a, side.place, row, BAD_WEIGHT);
        else if (GROUPED && u64(side.group) >= u64(a.n_groups)) refuse(a, side.place, row, BAD_GROUP);
        else row.slot = int(side.group) * LABELS_PER_ROW + int(side.place.position(a) % LABELS_PER_ROW);
        return row;
    }

    // The header holds 2^53 - x, so that zeroed memory means "none" and the largest is
    // the first. Positive doubles order as their bits do.
    static INLINE void keep_least(double* cell, i64 x) {
        atomicMax((u64*)cell, u64(__double_as_longlong(double(NONE - x))));
    }

    INLINE void close(const Args& a) const {
        if (first != NONE) {
            keep_least(a.header + FIRST_FAULT, first);
            keep_least(a.header + FAULT_BATCH, a.batch);
            keep_least(a.header + FAULT_BATCH_START, a.batch_start);
        }
        if (SIGNED) {
            const bool any_minus_one = __any_sync(ALL_LANES, minus_one), any_zero = __any_sync(ALL_LANES, zero);
            if (threadIdx.x % 32 == 0 && any_minus_one) a.header[SAW_MINUS_ONE] = 1;
            if (threadIdx.x % 32 == 0 && any_zero) a.header[SAW_ZERO] = 1;
        }
    }
};
