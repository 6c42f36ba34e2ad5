"""The software device catches what it claims to catch, and counts what it claims to count."""

import threading

import numpy as np
import pytest

from .support.software_device import compiler, ptx
from .support.software_device.memory import JUNK

THREADS = 64


@pytest.fixture
def cupy(software):
    import cupy

    return cupy


def run(cupy, body, *arrays, blocks=2):
    """Launch a kernel over `out`, which has a zero for each thread, and `other`. `i` is the thread's number."""
    out = cupy.zeros(THREADS, np.int32)
    source = f'extern "C" __global__ void trial(int* out, int* other) {{ const int i = threadIdx.x; {body} }}'
    cupy.RawKernel(source, "trial")((blocks,), (THREADS,), (out, *(arrays or [out])))
    return out.get()


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("out[0] = out[i + 1];", "out of bounds at .*, byte 256 of an array of 256, in block 0, thread 63"),
        ("out[i + 1] = 1;", "out of bounds"),
        ("out[0] = out[i - 1];", "out of bounds"),
        ("__shared__ int s[64]; s[i + 1] = i; __syncthreads(); out[i] = s[i];", "bounds in shared"),
        ("int own[8]; for (int j = 0; j < 8; j++) own[(j + i) % 8] = j; out[i] = own[i];", "out of bounds"),
        ("*(long long*)(other + i) = 1;", "misaligned"),
        ("if (i) __syncthreads();", "deadlock"),
        ("if (i % 32) out[i] = __shfl_xor_sync(~0u, i, 1);", "deadlock"),
        ("out[i] = __ballot_sync(1u, i);", "outside the mask"),
        ("if (i == 5) __trap();", "a trap, in block 0, thread 5"),
    ],
)
def test_a_faulty_kernel_raises(cupy, body, fault):
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match=f"kernel trial: .*{fault}"):
        run(cupy, body)
    assert run(cupy, "out[i] = i;").tolist() == list(range(THREADS))


@pytest.mark.parametrize(
    ("body", "right"),
    [
        ("s[i] = i; BARRIER; out[i] = s[63 - i];", range(63, -1, -1)),
        (
            "s[i] = i; __syncthreads(); int x = s[63 - i]; BARRIER; s[i] = 0; out[i] = x + s[i + out[i] / 99];",
            range(63, -1, -1),
        ),
        ("if (i == 0) s[0] = 0; BARRIER; atomicAdd(s, 1); __syncthreads(); out[i] = s[0];", [64] * 64),
        ("if (i == 0) s[0] = 0; __syncthreads(); atomicAdd(s, 1); BARRIER; out[i] = s[0];", [64] * 64),
    ],
    ids=["write, read", "read, write", "write, atomic", "atomic, read"],
)
def test_a_missing_barrier_raises(cupy, body, right):
    body = f"__shared__ int s[64]; {body}"
    assert run(cupy, body.replace("BARRIER", "__syncthreads()")).tolist() == list(right)
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="a barrier is missing"):
        run(cupy, body.replace("BARRIER", ""))


def test_a_missing_barrier_inside_a_warp_gives_a_wrong_value(cupy):
    body = "__shared__ int s[64]; s[i] = i; BARRIER; out[i] = s[i ^ 1];"
    right = [i ^ 1 for i in range(THREADS)]
    assert run(cupy, body.replace("BARRIER", "__syncwarp()")).tolist() == right
    assert run(cupy, body.replace("BARRIER", "")).tolist() != right


def test_threads_of_cupy_s_own_kernels_may_leave_before_a_barrier(cupy):
    assert cupy.ones((3, 700)).cumsum(axis=1).get().tolist() == [list(range(1, 701))] * 3


def test_a_kernel_may_touch_only_the_arrays_that_it_is_given(cupy):
    given, neighbour = cupy.zeros(128, np.int32), cupy.zeros(128, np.int32)
    cupy.zeros(1)  # so that neither is the newest array
    distance = cupy.asarray([(neighbour.data.ptr - given.data.ptr) // 4])
    given.view(np.int64)[:1] = distance
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="an array that the kernel was not given"):
        run(cupy, "out[i] = other[*(long long*)other];", given)


def test_a_kernel_may_not_touch_a_freed_array_or_another_card(cupy):
    kept = cupy.zeros(10_000, np.int32)
    address = np.uint64(cupy.zeros(10_000, np.int32).data.ptr)
    with cupy.cuda.Device(1):
        foreign = cupy.zeros(THREADS, np.int32)
    assert not run(cupy, "out[i] = other[9000];", kept).any()
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="out of bounds"):
        run(cupy, "out[i] = other[9000];", address)
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="card 0 touched the memory of card 1"):
        run(cupy, "out[i] = other[i];", np.uint64(foreign.data.ptr))


def test_a_fault_that_nothing_waits_for_is_still_reported(cupy, software):
    out = cupy.zeros(1, np.int32)
    cupy.RawKernel('extern "C" __global__ void trial(int* out) { out[1] = 1; }', "trial")((1,), (1,), (out,))
    with pytest.raises(software.DeviceError, match="out of bounds"):
        software.finish()


def test_fresh_memory_holds_junk(cupy):
    cupy.zeros(1000, np.uint8).get()  # the pool gives this memory out again
    assert (cupy.empty(1000, np.uint8).get() == JUNK).all()
    assert (cupy.empty(20 << 20, np.uint8).get() == JUNK).all()
    shared = run(cupy, "__shared__ int s[64]; out[i] = s[i + other[i] % 1]; __syncthreads(); s[i] = 0;")
    assert (shared.view(np.uint8) == JUNK).all()


@pytest.mark.parametrize("waits", [True, False])
def test_a_missing_stream_wait_reads_old_values(cupy, waits):
    values = cupy.zeros(10)
    cupy.cuda.Device().synchronize()
    writer, reader = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    with writer:
        values += 1
    if waits:
        reader.wait_event(writer.record())
    with reader:
        assert float(values.sum()) == (10 if waits else 0)


def test_blocking_streams_keep_in_order_with_the_default_stream(cupy):
    values = cupy.ones(10)
    with cupy.cuda.Stream():
        values *= 3
    assert float(values.sum()) == 30


def test_pinned_memory_is_read_late_and_pageable_memory_at_once(cupy):
    import cupyx

    found = []
    for host in (cupyx.zeros_pinned(1), np.zeros(1)):
        target = cupy.empty(1)
        target.data.copy_from_host_async(host.ctypes.data, host.nbytes)
        host[0] = 1
        found.append(float(target[0]))
    assert found == [1, 0]


def test_pytorch_s_work_is_late_too(cuda_torch, cupy):
    values = cuda_torch.zeros(4, device="cuda")
    cuda_torch.cuda.synchronize()
    with cuda_torch.cuda.stream(side := cuda_torch.cuda.Stream()):
        values += 1
    assert (type(values), values.is_cuda, str(values.device)) == (cuda_torch.Tensor, True, "cuda:0")
    assert values.sum().item() == 0
    with cuda_torch.cuda.stream(side):
        assert cupy.from_dlpack(values).get().tolist() == [1] * 4
    with pytest.raises(RuntimeError, match="same device"):
        values + cuda_torch.ones(4)


def test_pytorch_caches_what_it_frees(cuda_torch, software):
    cuda_torch.cuda.empty_cache()
    before = software.used_bytes()
    cuda_torch.empty(1 << 20, dtype=cuda_torch.uint8, device="cuda")
    assert software.used_bytes() == before + (1 << 20)
    cuda_torch.cuda.empty_cache()
    assert software.used_bytes() == before


def test_jax_s_work_is_late_too(cuda_jax, cupy):
    values = cuda_jax.device_put(np.zeros(4), cuda_jax.devices("gpu")[0]) + 1
    assert isinstance(values, cuda_jax.Array)
    assert values._values.get().tolist() != [1] * 4
    assert cupy.from_dlpack(values).get().tolist() == [1] * 4


def test_counts(cupy, software):
    def job():
        return cupy.sort(cupy.asarray(np.array([3.0, 1, 2])) + 1).get().tolist()

    job()
    with software.counting() as counts:
        assert job() == [2, 3, 4]
    assert (counts.launches, counts.kernels[-1]) == (3, "Thrust sort")  # an addition and a copy come first
    assert (counts.waits, counts.uploads, counts.downloads, counts.modules) == (1, 1, 1, 0)
    assert (counts.pool_requests, counts.device_mallocs, counts.pinned_requests) == (4, 0, 1)
    assert counts.cards == {0}


def test_counts_cover_new_modules_private_pools_and_other_threads(cupy, software):
    pool = cupy.cuda.MemoryPool()
    with software.counting() as counts:
        cupy.RawKernel('extern "C" __global__ void counted() {}', "counted").compile()
        worker = threading.Thread(target=pool.malloc, args=[100])
        worker.start()
        worker.join()
        pool.free_all_blocks()
        cupy.cuda.get_current_stream().synchronize()
        cupy.cuda.get_current_stream().synchronize()
    assert (counts.modules, counts.pool_requests, counts.device_mallocs, counts.waits) == (1, 1, 1, 2)
    assert counts.frees >= 1  # a garbage collection may free more


def test_setting_a_card_creates_its_context(cupy, software):
    with software.counting() as outer, cupy.cuda.Device(1), software.counting() as inner:
        cupy.ones(1).get()
    assert (inner.cards, outer.cards) == ({1}, {0, 1})


def test_the_size_and_the_capability_of_a_card(cupy, software):
    pool = cupy.cuda.MemoryPool()
    with software.memory_size(size := software.used_bytes() + 4096):
        assert cupy.cuda.runtime.memGetInfo() == (4096, size)
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
            pool.malloc(1 << 30)
    with software.compute_capability(61):
        assert cupy.cuda.runtime.getDeviceProperties(0)["major"] == 6


def test_what_the_device_lacks_is_named(cupy):
    with pytest.raises(cupy.cuda.driver.CUDADriverError, match=r"cannot translate `mov\.u32 %r1, %clock`"):
        run(cupy, 'asm volatile("mov.u32 %0, %%clock;" : "=r"(out[0]));')
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="lacks cudaMallocManaged"):
        cupy.cuda.runtime.mallocManaged(1)


@pytest.mark.parametrize("instruction", ["wgmma.fence.sync.aligned", "max.relu.s32 %r0, %r0, 0"])
def test_an_unknown_opcode_or_modifier_is_an_error(instruction):
    with pytest.raises(ptx.UnknownPtxError, match=instruction):
        ptx.translate(f".entry trial() {{ .reg .b32 %r<1>; {instruction}; }}")


def test_a_register_spill_is_an_error(software):
    source = """extern "C" __global__ void __launch_bounds__(1024, 2) trial(double* x) {
        double kept[64];
        for (int i = 0; i < 64; i++) kept[i] = ((volatile double*)x)[i];
        for (int i = 0; i < 64; i++) ((volatile double*)x)[i] = kept[63 - i];
    }"""
    with pytest.raises(AssertionError, match="spills registers"):
        compiler.assert_no_spills(compiler.Program(source))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("left", "right"), [((3, 4), (4, 5)), ((2, 3, 4), (2, 4, 5)), ((2, 1, 3, 4), (6, 4, 5))])
def test_the_stand_in_for_cublas_multiplies(cupy, left, right, dtype):
    a, b = (np.random.default_rng(0).integers(9, size=shape).astype(dtype) for shape in (left, right))
    assert (cupy.asarray(a) @ cupy.asarray(b)).get().tolist() == (a @ b).tolist()
