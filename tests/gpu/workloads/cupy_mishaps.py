"""cupy_mishaps.py [fixed] NAME...: as mishaps.py, in CuPy's pool."""

import sys

import cupy as cp
import numpy as np

FIXED = "fixed" in sys.argv
chance = np.random.default_rng(0)


def kernel(name, parameters, body):
    start = "int i = blockIdx.x * blockDim.x + threadIdx.x;"
    return cp.RawKernel(f'extern "C" __global__ void {name}({parameters}) {{ {start} {body} }}', name)


def particles():
    """The last block moves particles that do not exist, and so spoils the masses that follow them."""
    move = kernel("move", "float *x, const float *v, int n", f"if ({'i < n' if FIXED else 1}) x[i] += 0.1f * v[i] + 1;")
    count = 1100
    x, mass, v = (cp.asarray(chance.random(count, np.float32)) for _ in range(3))
    for _ in range(20):
        move((count // 1024 + 1,), (1024,), (x, v, np.int32(count)))  # culprit: particles
        v -= 0.01 * x / (1 + mass)
    print(float((mass * v**2).sum()))


def border():
    """A Jacobi step writes the inside of a new grid, and never its border."""
    grid = cp.asarray(chance.random((130, 130)))
    for _ in range(10):
        new = (cp.zeros_like if FIXED else cp.empty_like)(grid)
        new[1:-1, 1:-1] = (grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2]) / 4  # culprit: border
        grid = new
    print(float(grid[1:-1, 1:-1].mean()))


def clusters():
    """One cluster of k-means gets no point, and its mean is 0 / 0."""
    points = cp.asarray(chance.random((2000, 3), np.float32))
    centres = points[:6].copy()
    centres[4] += 0 if FIXED else 50
    for _ in range(5):
        nearest = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
        member = (nearest == cp.arange(6)[:, None]).astype(np.float32)
        centres = member @ points / member.sum(1, keepdims=True)  # culprit: clusters
    print(centres.get())


def neighbours():
    """A list of neighbours ends with a mark that the kernel takes for an index."""
    gather = kernel("gather", "float *y, const float *x, const int *at", "y[i] += x[at[i]];")
    x, y = cp.ones(4096, np.float32), cp.zeros(4096, np.float32)
    for step in range(8):
        at = chance.integers(4096, size=4096, dtype=np.int32)
        at[1234] = 2**31 - 1 if step == 5 and not FIXED else 0
        at = cp.asarray(at)  # origin: neighbours
        gather((16,), (256,), (y, x, at))  # culprit: neighbours
    print(float(y.sum()))


def histogram():
    """Counts without atomics."""
    add = "atomicAdd(bins + at[i], 1);" if FIXED else "bins[at[i]]++;"
    at, bins = cp.asarray(chance.integers(64, size=1 << 22, dtype=np.int32)), cp.zeros(64, np.int32)
    kernel("count", "int *bins, const int *at", add)((1 << 14,), (256,), (bins, at))  # culprit: histogram
    print(bins.cumsum().get())


def science():
    """Sound: missing data as NaNs, distances that begin infinite, and libraries with workspaces."""
    from cupyx.scipy import ndimage, sparse
    from cupyx.scipy.sparse import linalg

    table = cp.asarray(np.where(chance.random((300, 40)) < 0.1, np.nan, chance.random((300, 40))))
    centred = table - cp.nanmean(table, 0)
    centred.get(), cp.nan_to_num(centred).sum().get()
    distance = cp.asarray(np.where(chance.random((48, 48)) < 0.03, chance.random((48, 48)), np.inf))
    for k in range(48):
        distance = cp.minimum(distance, distance[:, k, None] + distance[k])
    distance.get()
    image = ndimage.gaussian_filter(cp.asarray(chance.random((100, 90), np.float32)), 2)
    cp.fft.irfft2(cp.fft.rfft2(image)).get(), cp.sort(image.ravel()).get()
    matrix = sparse.diags([-1.0, 2.5, -1.0], [-1, 0, 1], (500, 500), format="csr")
    linalg.cg(matrix, cp.ones(500), maxiter=10)[0].get()


def libraries():
    """Sound: a captured graph, a solver that reads its workspace back, a ring that is not full, and managed memory."""
    with cp.cuda.Stream(non_blocking=True) as stream:
        x = cp.arange(5000, dtype=np.float32)
        cp.sqrt(x * 2 + 1)
        stream.begin_capture()
        y = cp.sqrt(x * 2 + 1)
        graph = stream.end_capture()
        for _ in range(3):
            x += 1
            graph.launch(stream)
            print(float(y.sum()))
    matrix, ring = cp.asarray(chance.random((200, 200))), cp.empty(1000)
    print(cp.linalg.svd(matrix)[1][0], cp.linalg.inv(matrix).trace())
    cp.sqrt(matrix[0], out=ring[:200])
    ring.get()
    cp.cuda.set_allocator(cp.cuda.MemoryPool(cp.cuda.malloc_managed).malloc)
    for step in range(4):
        print(float((cp.ones(3000 + step) * step).sum()))


for name in sys.argv[1 + FIXED :]:
    globals()[name]()
