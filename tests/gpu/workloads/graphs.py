"""Captures a CUDA graph on a side stream and launches it 50 times with new input."""

import digest
import torch

torch.manual_seed(0)
model = torch.nn.Sequential(*(torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU()) for _ in range(8))).cuda()
given = torch.zeros(64, 512, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.no_grad():
    model(given)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        result = model(given)
total = torch.zeros_like(result)
for _ in range(50):
    given.copy_(torch.randn(64, 512))
    graph.replay()
    total += result
digest.show(total.cpu().numpy())
