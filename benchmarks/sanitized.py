"""Launch every kernel once, for ``compute-sanitizer`` to watch."""

import os

import cupy

from tests.test_kernels import use_every_kernel

if __name__ == "__main__":
    os.environ["GPULOSS_DEVICE"] = "cuda"
    cupy.cuda.set_allocator(None)  # a pool would hide an access beyond an array
    print(len(use_every_kernel()), "reports")
