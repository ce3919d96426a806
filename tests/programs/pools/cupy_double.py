"""cupy_double.py sound|threads|unwritten|overrun|nan: a test double of CuPy's pool, hooks and kernels' names."""

import ctypes
import sys
import threading
import types

import numpy as np
import pyopencl as cl

CASE = sys.argv[1]
SOURCE = """
#define KERNEL(name) kernel void name(global void *in, global void *out, int n)
#define EACH(value) for (int i = 0; i < n; i++) { float x = ((global float *)in)[i]; ((global float *)out)[i] = value; }
KERNEL(count) { EACH(i) }
KERNEL(cupy_sqrt__float32_float32) { EACH(sqrt(x - 1)) }
"""
local = threading.local()


class MemoryHook:
    def __enter__(self):
        local.hook = self


# Python looks such names up as it loads CuPy's extension modules.
hasattr(ctypes.CDLL(None), "PyInit_memory_hook")
sys.modules["cupy.cuda.memory_hook"] = module = types.ModuleType("memory_hook")
hasattr(ctypes.CDLL(None), "PyInit_too_early")
module.MemoryHook = MemoryHook
hasattr(ctypes.CDLL(None), "PyInit_pinned_memory")

context = cl.create_some_context(interactive=False)
queue, built = cl.CommandQueue(context), cl.Program(context, SOURCE).build(cache_dir=False)
pool = cl.csvm_empty(context, 1024, np.float32)


def take(first, count):
    block = pool[first : first + count]
    if hasattr(local, "hook"):
        local.hook.malloc_postprocess(device_id=0, size=block.nbytes, mem_size=512, mem_ptr=block.ctypes.data)
    return block


def give_back(block):
    local.hook.free_preprocess(device_id=0, mem_size=512, mem_ptr=block.ctypes.data)


def run(kernel, source, target, count):
    getattr(built, kernel)(queue, (1,), None, cl.SVM(source), cl.SVM(target), np.int32(count))


def count_into(block, count):
    run("count", block, block, count)


old = take(0, 100)
count_into(old, 100)
give_back(old)
if CASE == "threads":
    (worker := threading.Thread(target=lambda: count_into(take(0, 120), 120))).start()
    worker.join()
source, roots = take(256 if CASE == "threads" else 0, 100), take(128, 99)
count_into(source, {"unwritten": 98, "overrun": 101}.get(CASE, 100))
run("cupy_sqrt__float32_float32", source[CASE != "nan" :], roots, 99)
cl.enqueue_copy(queue, np.empty_like(roots), cl.SVM(roots))
