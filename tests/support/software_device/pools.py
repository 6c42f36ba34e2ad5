"""Watch CuPy's memory pools, to count their requests and to learn each array's true size."""

import atexit
from functools import cache

from . import memory, streams
from .cards import exclusively
from .counts import count


@cache
def _hook():
    import cupy

    class Hook(cupy.cuda.MemoryHook):
        name = "software device"

        def malloc_postprocess(self, size, mem_ptr, **_):
            count("pool_requests")
            if mem_ptr:
                stream = streams.find(cupy.cuda.get_current_stream().ptr)
                with exclusively():
                    memory.hand_out(mem_ptr, size, stream)

        def free_preprocess(self, mem_ptr, mem_size, **_):
            with exclusively():
                memory.arrays.drop(mem_ptr, mem_size)

    return Hook()


def _hooks_of_this_thread():
    from cupy.cuda import memory_hook

    return memory_hook.get_memory_hooks()


def watch_this_thread():
    """Each thread has hooks of its own. A pool asks for the current card first, so that call comes here."""
    _hooks_of_this_thread().setdefault(_hook().name, _hook())


def install():
    import cupy

    def pinned(size):
        count("pinned_requests")
        return cupy.get_default_pinned_memory_pool().malloc(size)

    cupy.cuda.set_pinned_memory_allocator(pinned)
    atexit.register(lambda: _hooks_of_this_thread().clear())  # a hook cannot run while Python shuts down
