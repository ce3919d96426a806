"""One rank of torch.distributed on NCCL, with a second communicator. It meets itself through a file."""

import tempfile

import torch
import torch.distributed as dist

with tempfile.TemporaryDirectory() as folder:
    dist.init_process_group("nccl", init_method=f"file://{folder}/store", rank=0, world_size=1)
    other = dist.new_group([0])
    numbers = torch.ones(1000, device="cuda")
    for _ in range(3):
        dist.all_reduce(numbers)
    dist.all_gather_into_tensor(torch.empty(1000, device="cuda").half(), numbers.half(), group=other)
    print(f"sum {numbers.sum().item():.0f}")
    dist.destroy_process_group()
