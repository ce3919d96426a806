"""Trains a small transformer: cuBLAS, attention, a fused optimizer, the autograd thread, NVTX ranges.

Usage: train_gpt.py [STEPS [WIDTH]]. The default width is launch-bound; 2048 is GPU-bound.
With PROFILE=FILE in the environment, torch.profiler records the timed steps into FILE.
"""

import contextlib
import os
import statistics
import sys
import time

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
import digest
import torch

WARM_UP = 5
VOCABULARY = 4096
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 20
width = int(sys.argv[2]) if len(sys.argv) > 2 else 256

torch.manual_seed(0)
torch.use_deterministic_algorithms(True)
with torch.device("cuda"):
    layers = [torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True) for _ in range(4)]
    model = torch.nn.Sequential(torch.nn.Embedding(VOCABULARY, width), *layers, torch.nn.Linear(width, VOCABULARY))
optimizer = torch.optim.AdamW(model.parameters(), fused=True)


def step() -> float:
    began = time.perf_counter()
    with torch.cuda.nvtx.range("step"):
        tokens = torch.randint(VOCABULARY, (16, width // 2)).cuda()
        with torch.cuda.nvtx.range("forward"), torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        with torch.cuda.nvtx.range("backward"):
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
    return time.perf_counter() - began


for _ in range(WARM_UP):
    step()
profile = os.environ.get("PROFILE")
gpu_only = [torch.profiler.ProfilerActivity.CUDA]
with torch.profiler.profile(activities=gpu_only) if profile else contextlib.nullcontext() as profiler:
    times = [step() for _ in range(steps)]
if profile:
    profiler.export_chrome_trace(profile)
digest.show(model[-1].weight.detach().cpu().numpy())
print(f"median step {statistics.median(times) * 1e3:.3f} ms")
