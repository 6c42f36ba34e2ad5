// Sums of per-row terms by class, by (true, predicted) pair and by confidence bin.
// The layout is that of gpuloss/_scan/totals.py.
//
// SUMS(X), EMITS(X)  the terms to sum, and those to write out row by row
// TALLIED, DECIDES, PAIRS, BINNED, BINS_BY_CLASS, LEVELS  which tables to fill
// <TABLE>_CELLS, <TABLE>_COPIES  each table's room in shared memory
#include "terms.cuh"

// A block's share of one table. Real labels are skewed and atomics on one address
// take turns, so there are three ways to spread them:
//   COPIES == THREADS  each thread has its own copy and needs no atomics;
//   COPIES > 0         lanes share that many copies;
//   COPIES == 0        the table is too large. The first cells touched, which tend to
//                      be the busy ones, claim shared memory; the rest go to global.
template <int CELLS, int COPIES>
struct Table {
    static constexpr int WIDTH = COPIES ? COPIES : 1;
    // Shared memory adds 32-bit integers natively, but doubles by compare-and-swap.
    static constexpr bool INTEGER_COUNTS = !WEIGHTED && COPIES < THREADS;
    union Cell {
        double sum;
        u32 count;
    } cells[CELLS * WIDTH];
    int owners[COPIES ? 1 : CELLS];

    INLINE void clear() {
        for (int i = threadIdx.x; i < CELLS * WIDTH; i += THREADS) {
            cells[i].sum = 0;
            if (!COPIES) owners[i] = -1;
        }
    }

    // The cell for an entry, or null if it must go to global memory.
    INLINE Cell* find(int index) {
        if (COPIES) return &cells[index * WIDTH + threadIdx.x % WIDTH];
        const int line = u32(index) % CELLS, owner = atomicCAS(&owners[line], -1, index);
        return owner == -1 || owner == index ? &cells[line] : nullptr;
    }

    INLINE void add(double* table, int index, double x) {
        Cell* cell = find(index);
        if (COPIES == THREADS) cell->sum += x;
        else if (COPIES || cell) atomicAdd(&cell->sum, x);
        else atomicAdd(table + index, x);
    }

    INLINE void count(double* table, int index, double weight) {
        if (!INTEGER_COUNTS) add(table, index, weight);
        else if (Cell* cell = find(index); COPIES || cell) atomicAdd(&cell->count, 1u);
        else atomicAdd(table + index, 1.0);
    }

    // Cells below `counts` were filled by count(), the others by add().
    INLINE void flush(double* table, int counts) {
        constexpr int SPAN = WIDTH < 32 ? WIDTH : 32;
        for (int first = 0; first < CELLS; first += THREADS / SPAN) {
            const int i = first + threadIdx.x / SPAN;
            const int index = COPIES || i >= CELLS ? i : owners[i];
            double x = 0;
            for (int copy = threadIdx.x % SPAN; i < CELLS && copy < WIDTH; copy += SPAN)
                x += INTEGER_COUNTS && index < counts ? cells[i * WIDTH + copy].count : cells[i * WIDTH + copy].sum;
            x = team_sum<SPAN>(x);
            if (threadIdx.x % SPAN == 0 && x != 0) atomicAdd(table + index, x);
        }
    }
};

struct Tally {
    Table<CLASS_CELLS, CLASS_COPIES> by_class;
    Table<PAIR_CELLS, PAIR_COPIES> by_pair;
    Table<BIN_CELLS, BIN_COPIES> by_bin;
    Table<LEVEL_CELLS, LEVEL_COPIES> by_level;

    static constexpr int COUNT_COLUMNS = DECIDES ? 3 : 1;  // right, wrong, wrongly predicted
    static INLINE int slots(const Args& a) { return (GROUPED ? int(a.n_groups) : 1) * LABELS_PER_ROW; }
    static INLINE int class_column(const Args& a) { return slots(a) * classes(a); }
    static INLINE int bin_column(const Args& a) { return (BINS_BY_CLASS ? class_column(a) : slots(a)) * int(a.bins); }

    INLINE void open() {
        by_class.clear(), by_pair.clear(), by_bin.clear(), by_level.clear();
        __syncthreads();  // no thread adds before all have cleared
    }

    INLINE void record(const Args& a, Place place, const Row& r) {
        if (r.label < 0) return;
#define EMIT(offset, type, term) ((type*)(a.emitted + offset * a.emitted_stride))[place.position(a)] = type(term(a, r));
        EMITS(EMIT)
        if (r.weight == 0) return;  // 0 x inf must not reach the sums
        // With the sign next to the label, the scores that occur lie close together.
        if (LEVELS)
            by_level.count(a.level_table, r.slot << 17 | (r.bits & 0x7fff) << 2 | r.bits >> 15 << 1 | r.label,
                           r.weight);
        if (!TALLIED) return;

        const int column = class_column(a), cell = r.slot * classes(a) + r.label;
        const bool wrong = DECIDES && r.predicted != r.label;
        by_class.count(a.class_table, wrong * column + cell, r.weight);
        if (wrong) by_class.count(a.class_table, 2 * column + cell - r.label + r.predicted, r.weight);
        if (WEIGHTED) by_class.add(a.class_table, COUNT_COLUMNS * column + cell, 1);
#define SUM(i, term) \
    if (const double x = term(a, r); x != 0) \
        by_class.add(a.class_table, (COUNT_COLUMNS + WEIGHTED + i) * column + cell, r.weight * x);
        SUMS(SUM)

        if (PAIRS && wrong) by_pair.count(a.pair_table, cell * classes(a) + r.predicted, r.weight);
        if (BINNED) {
            const double confidence = term_confidence(a, r);
            const int bins = int(a.bins);
            const int bin = (BINS_BY_CLASS ? cell : r.slot) * bins + min(int(confidence * bins), bins - 1);
            const bool hit = FORM == BINARY ? r.label : !wrong;
            by_bin.count(a.bin_table, hit * bin_column(a) + bin, r.weight);
            by_bin.add(a.bin_table, 2 * bin_column(a) + bin, r.weight * confidence);
        }
    }

    INLINE void close(const Args& a) {
        __syncthreads();  // every thread has added its last row
        if (TALLIED) by_class.flush(a.class_table, COUNT_COLUMNS * class_column(a));
        if (PAIRS) by_pair.flush(a.pair_table, 0x7fffffff);
        if (LEVELS) by_level.flush(a.level_table, 0x7fffffff);
        if (BINNED) by_bin.flush(a.bin_table, 2 * bin_column(a));
    }
};
