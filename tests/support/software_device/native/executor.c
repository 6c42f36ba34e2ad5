// Runs a launch: one block after another, and in a block each warp as far as it can get alone.
#include <fenv.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch.h"

_Alignas(1024) char shared_window[SHARED_WINDOW];

static Launch* launch;
static Thread threads[MOST_THREADS];
static u32 block_size;
static int backwards;  // odd blocks take their threads in reverse, so that no order can be relied on
static jmp_buf abandon;

void fault(const Thread* thread, const char* format, ...) {
    char what[300];
    va_list values;
    va_start(values, format);
    vsnprintf(what, sizeof what, format, values);
    va_end(values);
    snprintf(launch->message, sizeof launch->message, "%s, in block %u, thread %u", what, thread->ctaid.x, thread->number);
    longjmp(abandon, 1);
}

static u32 in_turn(u32 i, u32 count) { return backwards ? count - 1 - i : i; }

static int is_member(u32 members, u32 lane) { return members >> lane & 1; }

// What a lane gets from a warp operation, once all `members` have made their offers.
static s64 outcome(const Thread* own, const Thread* lanes, u32 members) {
    if (own->state == SHUFFLE)
        return is_member(members, own->source_lane) ? lanes[own->source_lane].offered : JUNK * 0x01010101;
    s64 result = own->state == MINIMUM || own->state == MAXIMUM || own->state == AND ? own->offered : 0;
    for (u32 lane = 0; lane < WARP; lane++) {
        if (!is_member(members, lane)) continue;
        const s64 x = lanes[lane].offered;
        switch (own->state) {
            case BALLOT: result |= (s64)(x != 0) << lane; break;
            case MATCH: result |= (s64)(x == own->offered) << lane; break;
            case SUM: result += x; break;
            case MINIMUM: result = x < result ? x : result; break;
            case MAXIMUM: result = x > result ? x : result; break;
            case AND: result &= x; break;
            case OR: result |= x; break;
            default: result ^= x;
        }
    }
    return result;
}

// Completes the warp operation that `waiting` is in, if all its members have arrived.
static int complete_warp_operation(const Thread* waiting, Thread* lanes, u32 count) {
    const u32 members = waiting->members & (u32)((1ull << count) - 1);
    if (!is_member(members, waiting->laneid)) fault(waiting, "a lane is outside the mask of its own warp operation");
    for (u32 lane = 0; lane < count; lane++)
        if (is_member(members, lane) && (lanes[lane].state != waiting->state || lanes[lane].members != waiting->members))
            return 0;
    for (u32 lane = 0; lane < count; lane++)
        if (is_member(members, lane)) lanes[lane].received = outcome(&lanes[lane], lanes, members);
    for (u32 lane = 0; lane < count; lane++)
        if (is_member(members, lane)) lanes[lane].state = READY;
    return 1;
}

static void run_warp(Thread* lanes, u32 count) {
    for (int progressed = 1; progressed;) {
        progressed = 0;
        for (u32 i = 0; i < count; i++)
            if (lanes[in_turn(i, count)].state == READY) launch->run(&lanes[in_turn(i, count)]);
        for (u32 lane = 0; lane < count; lane++)
            if (lanes[lane].state >= SHUFFLE) progressed |= complete_warp_operation(&lanes[lane], lanes, count);
    }
}

// Lets the threads through their barrier, or gives 0 if they have all finished.
static int pass_barrier(void) {
    u32 arrived = 0, votes = 0;
    for (Thread* thread = threads; thread < threads + block_size; thread++) {
        if (thread->state >= SHUFFLE) fault(thread, "a deadlock: some lanes never reach a warp operation");
        if (thread->state == BARRIER) arrived++, votes += thread->offered != 0;
    }
    if (!arrived) return 0;
    for (Thread* thread = threads; thread < threads + block_size; thread++) {
        if (thread->state == FINISHED && launch->threads_may_leave) continue;
        if (thread->state == FINISHED) fault(thread, "a deadlock: a thread never reaches a barrier");
        thread->state = READY;
        thread->received = votes;
    }
    return 1;
}

static void run_block(Triple index) {
    backwards = index.x % 2;
    for (u32 i = 0; i < launch->shared_count; i++)
        memset(shared_window + launch->shared[i].start, JUNK, launch->shared[i].size);
    for (Thread* thread = threads; thread < threads + block_size; thread++) {
        thread->ctaid = index;
        thread->resume_at = launch->entry;
        thread->state = READY;
        memset((void*)thread->local, JUNK, launch->local_bytes);
    }
    const u32 warps = (block_size + WARP - 1) / WARP;
    do {
        note_barrier();
        for (u32 i = 0; i < warps; i++) {
            const u32 first = in_turn(i, warps) * WARP;
            run_warp(threads + first, block_size - first < WARP ? block_size - first : WARP);
        }
    } while (pass_barrier());
}

// Gives 0, or 1 with the fault in `launch->message`.
int execute(Launch* given) {
    launch = given;
    const Triple block = launch->block, grid = launch->grid;
    block_size = block.x * block.y * block.z;
    // Threads that never wait run one at a time, and can share their registers.
    const size_t own_registers = launch->threads_wait ? launch->registers : 0;
    Register* const registers = malloc((block_size * own_registers + launch->registers) * sizeof(Register));
    const size_t local_step = (launch->local_bytes / 256 + 2) * 256;  // with a gap between neighbours
    char* const locals = aligned_alloc(256, block_size * local_step);
    for (u32 i = 0; i < block_size; i++)
        threads[i] = (Thread){
            .tid = {i % block.x, i / block.x % block.y, i / block.x / block.y},
            .ntid = block,
            .nctaid = grid,
            .number = i,
            .laneid = i % WARP,
            .warpid = i / WARP,
            .registers = registers + i * own_registers,
            .arguments = launch->arguments.start,
            .variables = launch->variables.start,
            .shared = (u64)shared_window,
            .local = (u64)(locals + i * local_step),
        };
    start_checks(launch);

    fenv_t callers_environment;  // a kernel neither inherits the caller's flush-to-zero mode nor leaves flags behind
    fegetenv(&callers_environment);
    fesetenv(FE_DFL_ENV);
    if (!setjmp(abandon))
        for (u32 z = 0; z < grid.z; z++)
            for (u32 y = 0; y < grid.y; y++)
                for (u32 x = 0; x < grid.x; x++) run_block((Triple){x, y, z});
    fesetenv(&callers_environment);
    free(registers);
    free(locals);
    return launch->message[0] != 0;
}
