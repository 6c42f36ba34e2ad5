// What the ranking kernels share.
//
// FORMULAS  the functions of gpuloss/_ranking/formulas.py and draws.py, printed as C++
#include "numbers.cuh"

FORMULAS

INLINE int own_lane() { return threadIdx.x % 32; }

// The first index from `begin` at which `reached` holds, or else `end`.
template <class Test>
INLINE u32 first_where(u32 begin, u32 end, Test reached) {
    while (begin < end) {
        const u32 middle = begin + (end - begin) / 2;
        if (reached(middle)) end = middle;
        else begin = middle + 1;
    }
    return begin;
}

// Every lane adds to table[index]. Those with the warp's least index share one atomic, because lanes
// crowd there: in a long tie, in a long slot, and in the gap below all positives.
INLINE void add_together(double* table, u32 index, double x) {
    const bool least = index == team_min(index);
    const double sum = team_sum(least ? x : 0);
    const bool leads = !(__ballot_sync(ALL_LANES, least) & lanes_below());
    if (least) x = leads ? sum : 0;
    if (x != 0) atomicAdd(table + index, x);
}

// How a guide divides one slot of a table, which has BUCKETS for each entry.
constexpr u32 BUCKETS = 4;
struct alignas(16) Frame {
    double low, scale, first, last;

    INLINE u32 bucket(double key) const { return u32(bucket_of(position_of(key), low, scale, first, last)); }
    INLINE u32 start() const { return u32(first) / BUCKETS; }
    INLINE u32 end() const { return start() + u32(last) / BUCKETS; }  // the slot's NaN
};
