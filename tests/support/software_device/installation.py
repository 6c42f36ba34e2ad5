"""Put the software device under CuPy, in this process."""

import importlib.metadata
import importlib.util
import os
import platform
import shutil
import sys

from .cache import FOLDER

CUPY_VERSION = "14.3"
"""The release whose internals the device relies on. The test extra in pyproject.toml pins it."""

_installed = False


def is_installed():
    return _installed


def obstacle():
    """Why the device cannot run here, or None."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the software device needs Linux on x86-64"
    if importlib.util.find_spec("cupy") is None:
        return "CuPy is not installed"
    versions = [found.version for found in importlib.metadata.distributions(name="cupy-cuda13x")]
    if not any(version.startswith(f"{CUPY_VERSION}.") for version in versions):
        return f"the software device needs cupy-cuda13x {CUPY_VERSION}"
    if shutil.which("gcc") is None:
        return "the software device needs gcc"
    return None


def install():
    global _installed
    if reason := obstacle():
        raise RuntimeError(reason)
    if "cupy" in sys.modules:
        raise RuntimeError("the software device must be installed before CuPy is imported")
    # What is compiled here is PTX in the guise of machine code, so it must stay out of the user's caches.
    os.environ["CUPY_CACHE_DIR"] = os.environ["GPULOSS_CACHE_DIR"] = str(FOLDER / "ptx")
    os.environ["CUPY_COMPILE_WITH_PTX"] = "1"
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB's reductions come as machine code

    from . import bindings, compiler, driver_api, pools, products, runtime_api, sorts  # noqa: F401 (these register)

    for part in (bindings, compiler, pools, sorts):
        part.install()
    _installed = True
