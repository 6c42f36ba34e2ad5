// What a translated kernel sees: its thread, its registers, and the helpers in this folder.
// It is compiled with every kernel, so it includes nothing.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef unsigned __int128 u128;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef __int128 s128;
typedef float f32;
typedef double f64;

// A PTX register holds bits; each instruction says how to read them.
typedef union {
    u8 u8, bytes[8];
    u16 u16, halves[4];
    u32 u32;
    u64 u64;
    s8 s8;
    s16 s16;
    s32 s32;
    s64 s64;
    f32 f32;
    f64 f64;
} Register;

// Why a thread is not running. From SHUFFLE on, it waits for other lanes of its warp.
typedef enum { READY, FINISHED, BARRIER, SHUFFLE, BALLOT, MATCH, SUM, MINIMUM, MAXIMUM, AND, OR, XOR } State;

typedef struct {
    u32 x, y, z;
} Triple;

typedef struct {
    Triple tid, ntid, ctaid, nctaid;  // PTX's names for threadIdx, blockDim, blockIdx and gridDim
    u32 number, laneid, warpid;
    Register* registers;
    u64 arguments, variables, shared, local;  // where each of these kinds of memory starts
    u32 carry;

    // A thread that must wait notes where to go on and returns, so it needs no stack of its own.
    int resume_at;
    State state;
    u32 members, source_lane;  // of the warp operation that it waits in
    s64 offered, received;
} Thread;

typedef enum { READ, WRITE, ATOMIC, VOLATILE } Access;

// checks.c
void* checked(Thread* thread, u64 address, u32 size, Access access);
_Noreturn void fault(const Thread* thread, const char* format, ...);

// numbers.c
typedef enum { F16, BF16, E4M3, E5M2 } Format;
typedef enum { NEAREST, TO_ZERO, DOWNWARD, UPWARD } Rounding;
void round_in(Rounding direction);
double decoded(Format format, u32 bits);
u32 encoded(Format format, double x);
double finite_in(Format format, double x);
float flushed(float x);
double minimum(double a, double b), maximum(double a, double b);
u64 to_integer(double x, int bits, int is_signed, u64 for_nan);
u32 permuted(u32 a, u32 b, u32 selectors);
u32 looked_up(u32 a, u32 b, u32 c, u32 table);
u64 reversed(u64 x, int bits);
u64 field_of(u64 x, int start, int length, int bits, int is_signed);
u64 with_field(u64 field, u64 x, int start, int length);
