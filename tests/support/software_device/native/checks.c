// Every load, store and atomic of a kernel is checked here: alignment, bounds, and races in shared memory.
#include "launch.h"

enum { REMEMBERED_ARRAYS = 64 };

static Launch* launch;
static Range arrays[REMEMBERED_ARRAYS];  // those that find_array has allowed in this launch
static u32 arrays_found;

// The last accesses to each byte of shared memory. A phase is the time between two barriers.
typedef struct {
    u64 phase;
    u32 readers, writers, updaters;  // a bit for each warp
} History;
static History histories[SHARED_WINDOW];
static u64 phase;

void start_checks(Launch* started) {
    launch = started;
    arrays_found = 0;
}

void note_barrier(void) { phase++; }

static int holds(Range range, u64 address, u32 size) {
    return address - range.start < range.size && address - range.start + size <= range.size;
}

// Two warps race if they touch one byte between two barriers, unless both read or both use atomics.
// Lanes of one warp can be ordered without a barrier, so they are not compared.
static void check_race(const Thread* thread, u64 offset, u32 size, Access access) {
    const u32 warp = 1u << thread->warpid;
    for (History* byte = histories + offset; byte < histories + offset + size; byte++) {
        if (byte->phase != phase) *byte = (History){.phase = phase};
        u32 rivals = byte->writers;
        if (access != READ) rivals |= byte->readers;
        if (access != ATOMIC) rivals |= byte->updaters;
        if (rivals & ~warp)
            fault(thread, "a race in shared memory with warp %d: a barrier is missing", __builtin_ctz(rivals & ~warp));
        if (access == READ) byte->readers |= warp;
        if (access == WRITE) byte->writers |= warp;
        if (access == ATOMIC) byte->updaters |= warp;
    }
}

static void check_shared(const Thread* thread, u64 offset, u32 size, Access access) {
    for (u32 i = 0; i < launch->shared_count; i++) {
        if (!holds(launch->shared[i], offset, size)) continue;
        if (access != VOLATILE) check_race(thread, offset, size, access);
        return;
    }
    fault(thread, "an access out of bounds in shared memory");
}

static void check_global(const Thread* thread, u64 address, u32 size) {
    for (u32 i = 0; i < arrays_found && i < REMEMBERED_ARRAYS; i++)
        if (holds(arrays[i], address, size)) return;
    if (holds(launch->arguments, address, size) || holds(launch->variables, address, size)) return;
    if (!launch->find_array(address, size, &arrays[arrays_found++ % REMEMBERED_ARRAYS]))
        fault(thread, "%s", launch->message);
}

void* checked(Thread* thread, u64 address, u32 size, Access access) {
    if (address & (size - 1)) fault(thread, "a misaligned access of %u bytes at %#llx", size, address);
    if (address - thread->shared < SHARED_WINDOW)
        check_shared(thread, address - thread->shared, size, access);
    else if (!holds((Range){thread->local, launch->local_bytes}, address, size))
        check_global(thread, address, size);
    return (void*)address;
}
