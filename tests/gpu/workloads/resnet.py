"""Runs ResNet-50 inference on pinned input: cuDNN and asynchronous copies."""

import digest
import torch
import torchvision

torch.manual_seed(0)
model = torchvision.models.resnet50().eval().cuda().to(memory_format=torch.channels_last)
with torch.no_grad(), torch.autocast("cuda", torch.bfloat16):
    batches = (torch.randn(8, 3, 224, 224).pin_memory().cuda(non_blocking=True) for _ in range(4))
    digest.show(*(model(batch).float().cpu().numpy() for batch in batches))
