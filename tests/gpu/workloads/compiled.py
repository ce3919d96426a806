"""Trains a perceptron under torch.compile: Triton kernels made at run time, inside CUDA graphs."""

import digest
import torch

torch.manual_seed(0)
model = torch.nn.Sequential(
    torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.LayerNorm(512), torch.nn.Linear(512, 8)
).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loss_of = torch.compile(lambda batch: model(batch).square().mean(), mode="reduce-overhead")
for _ in range(10):
    optimizer.zero_grad()
    loss_of(torch.randn(64, 256).cuda()).backward()
    optimizer.step()
digest.show(model[0].weight.detach().cpu().numpy())
