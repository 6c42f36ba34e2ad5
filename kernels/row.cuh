// The scan's arguments, and one multiclass row of the scores and of any reference.
//
// SHIFTED   the scores are moved to another prior
// ADJACENT  the columns lie side by side in both matrices
// PADDING, REFERENCE_PADDING  stand in for the columns past a row's end, and change nothing
#include "piece.cuh"

struct Args : Piece {
    double* totals;
    const i32* cheapest;  // by row of the piece, where a matrix product found it
    i64 batch, batch_start;
    PRINTED_ARGUMENTS
};

struct Score {
    REAL given, shifted;
};

template <class STORED, bool OF_REFERENCE>
struct RowOf {
    const STORED* start;
    i64 step;
    const double* shift;
    REAL truth;

    static INLINE Score padding() {
        const REAL x = OF_REFERENCE ? REFERENCE_PADDING : PADDING;
        return {x, x};
    }

    INLINE STORED stored(int column) const { return start[ADJACENT ? column : column * step]; }

    INLINE Score score(STORED stored, int column) const {
        const REAL x = widen(stored);
        return {x, SHIFTED && !OF_REFERENCE ? shifted(x, shift, column) : x};
    }

    // The columns column(j) that `exists` accepts. All the loads come first, so that they are in flight together.
    template <int N, class Column, class Test>
    INLINE void load(Score (&x)[N], Column column, Test exists) const {
        STORED loaded[N] = {};
#pragma unroll
        for (int j = 0; j < N; j++)
            if (exists(column(j))) loaded[j] = stored(column(j));
#pragma unroll
        for (int j = 0; j < N; j++) x[j] = exists(column(j)) ? score(loaded[j], column(j)) : padding();
    }
};

struct Row {
    RowOf<SCORE, false> scores;
    RowOf<REFERENCE, true> reference;
    int label;  // negative if the row is not to be read

    INLINE Row(const Args& a, Place place, int label)
        : scores{place.scores(a), a.score_column, (const double*)a.shift},
          reference{place.reference(a), a.reference_column},
          label(label) {}

    INLINE void fetch_truth() {
        if (label >= 0) scores.truth = scores.score(scores.stored(label), label).shifted;
        if (label >= 0 && PAIRED) reference.truth = widen(reference.stored(label));
    }
};

// Some columns of a row.
template <int N>
struct Chunk {
    Score scores[N], reference[N];
};
