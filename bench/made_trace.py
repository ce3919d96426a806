"""Writes a trace of any size with the shape and the layout of PyTorch's profiler."""

from pathlib import Path

LAUNCHES_PER_STEP = 1000
LAUNCH_US = 20
FIRST_US = 4_000_000_000_000

# The parts in angle brackets are filled in once, and those with a percent sign for each step.
LAUNCH = """
  {
    "ph": "X", "cat": "cpu_op", "name": "aten::operator_<kind>", "pid": 4100, "tid": 4100,
    "ts": %(time)s<us>.125, "dur": 15.250,
    "args": {
      "External id": %(id)s<n>,"Record function id": 0, "Input type": ["float", "float", "Scalar"],
      "Input Dims": [[64, 1024], [1024, <kind>], []], "Ev Idx": %(id)s<n>
    }
  },
  {
    "ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 4100, "tid": 4100,
    "ts": %(time)s<us>.875, "dur": 5.375,
    "args": {
      "External id": %(id)s<n>, "cbid": 211, "correlation": %(id)s<n>
    }
  },
  {
    "ph": "s", "id": %(id)s<n>, "pid": 4100, "tid": 4100, "ts": %(time)s<us>.875, "cat": "ac2g", "name": "ac2g"
  },
  {
    "ph": "X", "cat": "kernel", "pid": 0, "tid": 7,
    "name": "void at::native::vectorized_elementwise_kernel<4, at::native::Functor<kind><float>, char*[3]>(int)",
    "ts": %(time)s<later>.500, "dur": 11.<n>,
    "args": {
      "External id": %(id)s<n>, "queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": %(id)s<n>,
      "registers per thread": 32, "shared memory": 0, "blocks per SM": 1.939394, "warps per SM": 7.757576,
      "grid": [256, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %%": 12
    }
  },
  {
    "ph": "f", "id": %(id)s<n>, "pid": 0, "tid": 7, "ts": %(time)s<later>.500, "cat": "ac2g", "name": "ac2g", "bp": "e"
  },"""

STEP = """
  {
    "ph": "X", "cat": "user_annotation", "name": "ProfilerStep#%(id)s", "pid": 4100, "tid": 4100,
    "ts": %(time)s00000.000, "dur": 90000.000
  },"""


def step_template() -> bytes:
    parts = [STEP]
    for n in range(LAUNCHES_PER_STEP):
        fields = {"n": f"{n:03}", "kind": n % 50, "us": f"{n * LAUNCH_US:05}", "later": f"{n * LAUNCH_US + 8:05}"}
        parts.append(LAUNCH)
        for name, value in fields.items():
            parts[-1] = parts[-1].replace(f"<{name}>", str(value))
    return "".join(parts).encode()


def write(path: Path, size: int, rank: int = 0) -> int:
    """Writes at least `size` bytes, a step every 100 ms. Returns the number of kernels."""
    template, steps = step_template(), 0
    with path.open("wb") as out:
        out.write(b'{\n  "schemaVersion": 1,\n  "distributedInfo": {"rank": %d},\n  "traceEvents": [' % rank)
        while out.tell() < size:
            steps += 1
            out.write(template % {b"id": b"%d" % steps, b"time": b"%d" % (FIRST_US // 100_000 + steps)})
        out.write(b'\n  {"ph": "M", "name": "process_name", "pid": 4100, "args": {"name": "python3"}}\n  ],')
        out.write(b'\n  "baseTimeNanoseconds": %d\n}\n' % (1_700_000_000 * 10**9 + rank * 1000))
    return steps * LAUNCHES_PER_STEP
