// One launch, as modules.py describes it to the executor.
#pragma once
#include "kernel.h"

enum { WARP = 32, MOST_THREADS = 1024, SHARED_WINDOW = 1 << 20, JUNK = 0x7b };

typedef struct {
    u64 start, size;
} Range;

typedef struct {
    void (*run)(Thread*);
    int entry;
    Triple grid, block;
    u32 registers, local_bytes;  // of one thread
    Range arguments, variables;
    const Range* shared;  // each shared variable, counted from the start of the shared window
    u32 shared_count;
    u32 threads_wait;  // whether the code holds any barrier or warp operation
    u32 threads_may_leave;  // whether a barrier goes on without the threads that have finished
    // Asked about device memory: gives the array that the kernel may touch there, or fills `message` and gives 0.
    int (*find_array)(u64 address, u32 size, Range* array);
    char message[400];
} Launch;

extern char shared_window[SHARED_WINDOW];

void start_checks(Launch* launch);
void note_barrier(void);
