"""Runs a run-time compiled stencil, a reduction and an FFT in CuPy, on two streams joined by an event."""

import cupy as cp
import digest
import numpy as np

SIZE = 1 << 18
blur = cp.RawKernel(
    """
    extern "C" __global__ void blur(const float *in, float *out, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        out[i] = (in[(i + n - 1) % n] + in[i] + in[(i + 1) % n]) / 3;
    }""",
    "blur",
)
first, second = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
with first:
    field = cp.asarray(np.random.default_rng(0).random(SIZE, np.float32))
    spare = cp.empty_like(field)
    for _ in range(100):
        blur((SIZE // 256,), (256,), (field, spare, np.int32(SIZE)))
        field, spare = spare, field
second.wait_event(first.record())
with second:
    digest.show(cp.abs(cp.fft.rfft(field)).get(), field.max().get())
