"""The CUDA image imports this whenever Python starts.

CuPy raises an error if it cannot store a kernel that it has compiled. So where its cache folder is read-only, and only
there, it is told to keep kernels in memory.
"""

import os

folder = os.environ.get("CUPY_CACHE_DIR", "")
if os.path.isdir(folder) and not os.access(folder, os.W_OK):
    os.environ.setdefault("CUPY_CACHE_IN_MEMORY", "1")
