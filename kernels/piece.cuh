// Addressing: rows of a batch as an outer x inner grid, with any strides.
//
// SCORE, REFERENCE, LABEL, WEIGHT, GROUP  stored types
// PAIRED, WEIGHTED, GROUPED  there is a reference, there are weights, there are groups
// REAL     float or double arithmetic
// FLAT     the outer axis has length 1
// KIND     what the scores are
#include "numbers.cuh"

enum Kind { LOGITS, PROBABILITIES, DECISION, LABELS, LOG_LIKELIHOOD };

// Strides count elements. A piece has under 2^30 rows, so row numbers fit 32 bits;
// offsets do not.
struct Piece {
    const SCORE* scores;
    const REFERENCE* reference;
    const LABEL* labels;
    const WEIGHT* weights;
    const GROUP* groups;
    i64 rows, inner, columns;
    i64 score_outer, score_inner, score_column;
    i64 reference_outer, reference_inner, reference_column;
    i64 label_outer, label_inner;
    i64 weight_outer, weight_inner;
    i64 group_outer, group_inner;
    i64 start, position_outer, position_inner;  // a row's place in the batch, in C order
};

// A score under another prior, as `shifted` in gpuloss/_scan/reductions.py defines it.
INLINE REAL shifted(REAL x, const double* shift, int column) {
    return KIND == LOGITS ? x + shift[column] : x * shift[column];
}

// So many neighbouring values, which one load brings.
template <class T, int N>
struct alignas(N * sizeof(T)) Pack {
    T x[N];
};

struct Place {
    u32 outer, inner;

    Place() = default;
    INLINE Place(const Piece& p, u32 row) : outer(FLAT ? 0 : row / u32(p.inner)), inner(row - outer * u32(p.inner)) {}
    INLINE i64 offset(i64 outer_stride, i64 inner_stride) const { return outer * outer_stride + inner * inner_stride; }
    INLINE i64 position(const Piece& p) const { return p.start + offset(p.position_outer, p.position_inner); }
    INLINE const SCORE* scores(const Piece& p) const { return p.scores + offset(p.score_outer, p.score_inner); }
    INLINE const REFERENCE* reference(const Piece& p) const {
        return p.reference + offset(p.reference_outer, p.reference_inner);
    }
};

// What stands beside a row's scores. Loading it apart from its use lets a thread
// keep several rows in flight.
struct Side {
    Place place;
    LABEL label;
    WEIGHT weight;
    GROUP group;

    INLINE void load(const Piece& p, u32 row) {
        place = Place(p, row);
        label = p.labels[place.offset(p.label_outer, p.label_inner)];
        if (WEIGHTED) weight = p.weights[place.offset(p.weight_outer, p.weight_inner)];
        group = GROUPED ? p.groups[place.offset(p.group_outer, p.group_inner)] : 0;
    }
};
