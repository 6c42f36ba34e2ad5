"""Launch every kernel once, for ``compute-sanitizer`` to watch."""

import os

import cupy

from tests.test_kernels import use_every_kernel


class NoPool(cupy.cuda.MemoryPool):
    """A pool would hide an access beyond an array, so each array gets an allocation of its own."""

    def malloc(self, size):
        return cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), 0)


if __name__ == "__main__":
    os.environ["GPULOSS_DEVICE"] = "cuda"
    cupy.cuda.set_allocator(None)
    cupy.cuda.MemoryPool = NoPool  # gpuloss makes pools of its own
    print(len(use_every_kernel()), "reports")
