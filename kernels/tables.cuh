// A block's share of one table of totals, in shared memory.
#include "piece.cuh"

// Real labels are skewed and atomics on one address take turns, so there are three ways
// to spread them:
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
