// Runs a CUDA kernel on the host. A block's threads are fibers that switch at
// barriers and shuffles, and blocks run one after another.
//
// Built with -fsanitize=kernel-address, g++ calls __asan_load*/__asan_store* before
// each access. Ours accept only the launch's arrays, the fibers' stacks and this
// library's own data, which holds __shared__ variables.
#include <link.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define HOST_EMULATION
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static __attribute__((section("shared_memory")))
#define UNCHECKED __attribute__((no_sanitize("kernel-address", "alignment")))

struct { unsigned x; } static threadIdx, blockIdx, gridDim;

namespace emulator {
constexpr int STACK = 1 << 16;
struct Range { uintptr_t begin, end; };
struct Meeting { int arrived, generation; };
alignas(64) static char stacks[THREADS][STACK];
static void *scheduler, *fibers[THREADS];
static bool finished[THREADS], progressed;
static Meeting block, warps[THREADS / 32];
static uint64_t mailbox[2][THREADS];
static const Range* ranges;
static Range image, arguments;
static int n_ranges;
static char failure[200];
static void (*body)(const void*);

extern "C" void switch_stacks(void** save, void* resume);
#if defined(__x86_64__)
asm(".text; .hidden switch_stacks; switch_stacks: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
    "mov %rsp, (%rdi); mov %rsi, %rsp; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
constexpr int FRAME = 8, RETURN_SLOT = 6;
#else
#error "the emulator's stack switch is written for x86-64"
#endif

UNCHECKED static void pause() { switch_stacks(&fibers[threadIdx.x], scheduler); }

UNCHECKED static void fail(const char* what, uintptr_t address) {
    snprintf(failure, sizeof failure, "%s at %#lx in block %u, thread %u", what, address, blockIdx.x, threadIdx.x);
    pause();
}

UNCHECKED static void check(uintptr_t address, size_t size) {
    if (address >= image.begin && address + size <= image.end) return;
    if (address >= arguments.begin && address + size <= arguments.end) return;
    for (int i = 0; i < n_ranges; i++)
        if (address >= ranges[i].begin && address + size <= ranges[i].end) return;
    fail("out-of-bounds access", address);
}

UNCHECKED static void meet(Meeting& m, int members) {
    const int generation = m.generation;
    progressed = true;
    if (++m.arrived == members) m.arrived = 0, m.generation++;
    do pause(); while (m.generation == generation);
    progressed = true;
}

// Every lane posts a value; the result is the warp's 32.
template <class T> UNCHECKED static const uint64_t* post(T x) {
    Meeting& warp = warps[threadIdx.x / 32];
    uint64_t* box = mailbox[warp.generation % 2];  // a fast lane may already be filling the other
    box[threadIdx.x] = 0;
    memcpy(&box[threadIdx.x], &x, sizeof x);
    meet(warp, 32);
    return box + threadIdx.x / 32 * 32;
}

UNCHECKED static void start() {
    body((const void*)arguments.begin);
    finished[threadIdx.x] = progressed = true;
    pause();
}

UNCHECKED static int find_image(dl_phdr_info* info, size_t, void*) {
    Range r = {UINTPTR_MAX, 0};
    for (int i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type != PT_LOAD) continue;
        const uintptr_t begin = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr, end = begin + info->dlpi_phdr[i].p_memsz;
        r = {begin < r.begin ? begin : r.begin, end > r.end ? end : r.end};
    }
    if (uintptr_t(stacks) >= r.begin && uintptr_t(stacks) < r.end) image = r;
    return 0;
}

extern "C" __attribute__((weak, visibility("hidden"))) char __start_shared_memory[], __stop_shared_memory[];

// Threads take turns upwards in even blocks and downwards in odd ones, so that a
// missing barrier shows in one or the other.
UNCHECKED static const char* run(void (*kernel)(const void*), unsigned blocks, const void* args, size_t size, const Range* arrays, int n_arrays) {
    if (!image.end) dl_iterate_phdr(find_image, nullptr);
    body = kernel, arguments = {uintptr_t(args), uintptr_t(args) + size}, ranges = arrays, n_ranges = n_arrays;
    failure[0] = 0, gridDim.x = blocks;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        memset(__start_shared_memory, 0x7b, __stop_shared_memory - __start_shared_memory);  // it starts as garbage
        block = {};
        for (int t = 0; t < THREADS; t++) {
            void** frame = (void**)(stacks[t] + STACK) - FRAME;
            frame[RETURN_SLOT] = (void*)start;
            fibers[t] = frame, finished[t] = false, warps[t / 32] = {};
        }
        for (bool running = true; running;) {
            running = progressed = false;
            for (int t = 0; t < THREADS; t++) {
                threadIdx.x = blockIdx.x % 2 ? THREADS - 1 - t : t;
                if (finished[threadIdx.x]) continue;
                running = true;
                switch_stacks(&scheduler, fibers[threadIdx.x]);
                if (failure[0]) return failure;
            }
            if (running && !progressed) return "deadlock: some threads never reach a barrier or shuffle";
        }
    }
    return nullptr;
}
}  // namespace emulator

#define HOOK extern "C" UNCHECKED __attribute__((visibility("hidden"))) void
#define HOOKS(n) \
    HOOK __asan_load##n##_noabort(void* p) { emulator::check(uintptr_t(p), n); } \
    HOOK __asan_store##n##_noabort(void* p) { emulator::check(uintptr_t(p), n); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
HOOK __asan_loadN_noabort(void* p, long n) { emulator::check(uintptr_t(p), n); }
HOOK __asan_storeN_noabort(void* p, long n) { emulator::check(uintptr_t(p), n); }
HOOK __asan_handle_no_return() {}
HOOK __ubsan_handle_type_mismatch_v1(void*, void* p) { emulator::fail("misaligned access", uintptr_t(p)); }

#define ENTRY(kernel) \
    extern "C" UNCHECKED const char* launch_##kernel(unsigned blocks, const void* args, size_t size, const emulator::Range* arrays, int n) { \
        if (size != sizeof(Args)) return "the packed arguments have the wrong size"; \
        return emulator::run([](const void* a) { kernel(*(const Args*)a); }, blocks, args, size, arrays, n); \
    }

template <class To, class From> UNCHECKED inline To bits_as(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
inline float __uint_as_float(unsigned x) { return bits_as<float>(x); }
inline unsigned __float_as_uint(float x) { return bits_as<unsigned>(x); }
inline long long __double_as_longlong(double x) { return bits_as<long long>(x); }
inline double __longlong_as_double(long long x) { return bits_as<double>(x); }
inline float half_to_float(unsigned short x) { return float(bits_as<_Float16>(x)); }
inline float fast_exp2(float x) { return x < -126 ? 0 : exp2f(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }

// As on the device, NaN loses to any number.
template <class T> inline T max(T a, T b) { return a > b || b != b ? a : b; }
template <class T> inline T min(T a, T b) { return a < b || b != b ? a : b; }

inline void __syncthreads() { emulator::meet(emulator::block, THREADS); }
template <class T> UNCHECKED T __shfl_sync(unsigned, T x, int lane, int width = 32) {
    T y;
    memcpy(&y, emulator::post(x) + (threadIdx.x % 32 / width * width + lane % width), sizeof y);
    return y;
}
template <class T> T __shfl_xor_sync(unsigned all, T x, int mask) { return __shfl_sync(all, x, threadIdx.x % 32 ^ mask); }
template <class T> T __shfl_up_sync(unsigned all, T x, unsigned by) { return __shfl_sync(all, x, threadIdx.x % 32 - (threadIdx.x % 32 >= by ? by : 0)); }
UNCHECKED inline unsigned __ballot_sync(unsigned, bool x) {
    const uint64_t* votes = emulator::post(x);
    unsigned mask = 0;
    for (int lane = 0; lane < 32; lane++) mask |= unsigned(votes[lane]) << lane;
    return mask;
}
inline bool __any_sync(unsigned all, bool x) { return __ballot_sync(all, x); }

template <class T> T atomicAdd(T* p, T x) { const T old = *p; *p = old + x; return old; }
template <class T> T atomicMax(T* p, T x) { const T old = *p; *p = max(old, x); return old; }
template <class T> T atomicCAS(T* p, T expected, T x) { const T old = *p; if (old == expected) *p = x; return old; }
