"""Compiles a Triton kernel at run time whose arguments are tensor maps: pointers inside opaque structs."""

import digest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

SIZE, TILE = 1024, 64


@triton.jit
def multiply(left, right, out, SIZE: tl.constexpr, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for inner in range(0, SIZE, TILE):
        total = tl.dot(left.load([row, inner]), right.load([inner, column]), total)
    out.store([row, column], total.to(tl.float16))


torch.manual_seed(0)
tensors = [torch.randn(SIZE, SIZE).half().cuda() for _ in range(3)]
multiply[SIZE // TILE, SIZE // TILE](*(TensorDescriptor.from_tensor(t, [TILE, TILE]) for t in tensors), SIZE, TILE)
torch.testing.assert_close(tensors[2], tensors[0] @ tensors[1], atol=0.2, rtol=0.01)
digest.show(tensors[2].cpu().numpy())
