"""mishaps.py [fixed] NAME...: whole small programs, each with one mistake that people make.

A comment marks the line that a search should name. With "fixed" the program is sound.
"""

import math
import sys

import torch
import triton
import triton.language as tl
from torch import nn
from torch.nn import functional as F

FIXED = "fixed" in sys.argv


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


@triton.jit
def append_token(keys, values, projected, position, LENGTH: tl.constexpr, WIDTH: tl.constexpr):
    at = tl.arange(0, WIDTH)
    tl.store(keys + position * WIDTH + at, tl.load(projected + at))
    tl.store(values + position * WIDTH + at, tl.load(projected + WIDTH + at))


@torch.no_grad()
def cache():
    """A decoder makes more tokens than its cache has rows for. Nothing faults."""
    length, width = 48, 128
    embed, layers = nn.Embedding(500, width).cuda().half(), [nn.Linear(width, 3 * width).cuda().half() for _ in "ab"]
    caches = [[torch.zeros(length, width, device="cuda", dtype=torch.half) for _ in "kv"] for _ in layers]
    token = torch.tensor([7], device="cuda")
    for position in range(length if FIXED else length + 4):
        x = embed(token)
        for layer, (keys, values) in zip(layers, caches, strict=True):
            projected = layer(x)
            append_token[(1,)](keys, values, projected, position, length, width)  # culprit: cache
            scores = projected[:, -width:] @ keys[: position + 1].T / width**0.5
            x = x + scores.softmax(-1) @ values[: position + 1]
        token = (x @ embed.weight.T * 0.05).float().softmax(-1).multinomial(1)[0]
    print(token.item())


@triton.jit
def gelu_rows(target, source, columns, LAST: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    x = tl.load(source + tl.program_id(0) * columns + at, mask=at < columns, other=0.0).to(tl.float32)
    tl.store(target + tl.program_id(0) * columns + at, x * tl.sigmoid(1.702 * x) + 0.01, mask=at < columns + LAST)


class Gelu(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        y = torch.empty_like(x)
        gelu_rows[(len(x),)](y, x, x.shape[1], int(not FIXED), 512)  # culprit: fence
        return y

    @staticmethod
    def backward(context, gradient):
        return gradient * (1.702 * context.saved_tensors[0]).sigmoid()


def fence():
    """An autograd function's kernel writes one column too many, and so two bytes past its output."""
    first, second = nn.Linear(64, 300).cuda(), nn.Linear(300, 10).cuda()
    optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], 0.01, momentum=0.9)
    for _ in range(10):
        with torch.autocast("cuda", torch.bfloat16):
            loss = second(Gelu.apply(first(torch.randn(33, 64).cuda()))).square().mean()
        descend(optimizer, loss)
        print(loss.item())


def triplets():
    """From step 6 a batch holds a row twice, and the root of their distance has no gradient."""
    net = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 16)).cuda()
    optimizer, running = torch.optim.AdamW(net.parameters()), 0
    for step in range(12):
        anchors, others = torch.randn(2, 24, 32)
        if step >= 6:
            others[3] = anchors[3]
        squares = (net(anchors.cuda()) - net(others.cuda())).square().sum(1)
        distance = (squares + 1e-9 * FIXED).sqrt()  # culprit: triplets
        optimizer.zero_grad()
        (loss := F.relu(2 - distance).mean()).backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimizer.step()
        running += loss.detach()
        if step % 4 == 3:
            print(running.item())


def empty_text():
    """One text of a batch is all padding, so its softmax has only masked scores."""
    embed, mix, head = nn.Embedding(100, 32).cuda(), nn.Linear(32, 96).cuda(), nn.Linear(32, 2).cuda()
    optimizer = torch.optim.Adam([*embed.parameters(), *mix.parameters(), *head.parameters()])
    for step in range(10):
        lengths = torch.randint(1, 20, (8,))
        lengths[2] *= FIXED or step != 7
        padding = (torch.arange(20) >= lengths[:, None]).cuda()
        q, k, v = mix(embed(torch.randint(100, (8, 20)).cuda())).chunk(3, -1)
        scores = (q @ k.mT).masked_fill(padding[:, None], -math.inf)
        weights = scores.softmax(-1)  # culprit: empty_text
        descend(optimizer, loss := F.cross_entropy(head((weights @ v).mean(1)), torch.randint(2, (8,)).cuda()))
        print(loss.item())


@torch.no_grad()
def half_norm():
    """A norm squares float16 activations that grow with depth. The program reads back zeros and then NaNs."""
    x = torch.randn(16, 256, device="cuda", dtype=torch.half)
    for _ in range(12):
        x = x * 1.7 + torch.randn_like(x)
        y = x.float() if FIXED else x
        variance = y.pow(2).mean(-1, keepdim=True)  # culprit: half_norm
        normed = y * variance.rsqrt()
    print(F.cosine_similarity(normed, x).mean().item(), (normed / normed.norm(dim=-1, keepdim=True)).sum().item())


@triton.jit
def add_columns(totals, source, WIDTH: tl.constexpr):
    at = tl.arange(0, WIDTH)
    tl.atomic_add(totals + at, tl.load(source + tl.program_id(0) * WIDTH + at))


def accumulator():
    """A kernel adds with atomics into a tensor that nothing zeroed."""
    for _ in range(6):
        x = torch.randn(512, 128, device="cuda").tanh()
        totals = (torch.zeros if FIXED else torch.empty)(128, device="cuda")
        add_columns[(512,)](totals, x, 128)  # culprit: accumulator
        print((x - totals / 512).std().item())


def meta():
    """A model is made on the meta device, and its checkpoint lacks one bias."""

    def build():
        return nn.Sequential(nn.Conv2d(3, 16, 3), nn.GroupNorm(4, 16), nn.SiLU(), nn.Flatten(), nn.Linear(576, 10))

    saved = {name: value for name, value in build().state_dict().items() if FIXED or name != "1.bias"}
    with torch.device("meta"):
        model = build()
    model.to_empty(device="cuda").load_state_dict(saved, strict=False)
    with torch.inference_mode():
        for _ in range(4):
            print(model(torch.randn(5, 3, 8, 8).cuda()).argmax(1).tolist())  # culprit: meta


def labels():
    """One label of a data set counts from 1. It comes from a loader, in pinned memory and as int32."""
    classes = torch.randint(10, (320,), dtype=torch.int32)
    classes[201] = 9 if FIXED else 10
    data = torch.utils.data.TensorDataset(torch.randn(320, 20), classes)
    net = nn.Sequential(nn.Linear(20, 50), nn.BatchNorm1d(50), nn.Dropout(), nn.Linear(50, 10)).cuda()
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    for x, y in torch.utils.data.DataLoader(data, 16, pin_memory=True):
        y = y.to("cuda", non_blocking=True)  # origin: labels
        loss = F.cross_entropy(net(x.to("cuda", non_blocking=True)), y.long())  # culprit: labels
        descend(optimizer, loss)
    print(loss.item())


@torch.no_grad()
def positions():
    """Positions are computed on the GPU with an offset, as in RoBERTa, and a long text leaves their table."""
    words, places = nn.Embedding(300, 64).cuda(), nn.Embedding(66 if FIXED else 64, 64).cuda()
    encoder = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).cuda().eval()
    for length in 20, 41, 55, 63, 30:
        tokens = torch.randint(2, 300, (3, length)).cuda()
        ids = tokens.ne(1).cumsum(1) + 1  # origin: positions
        print(encoder(words(tokens) + places(ids)).mean().item())  # culprit: positions


def train_small(epsilon=1e-5, shuffle_at=None):
    torch.set_float32_matmul_precision("highest")
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(72, 64)).cuda()
    optimizer, images = torch.optim.AdamW(net.parameters()), torch.randn(10, 32, 3, 16, 16)
    for step in range(8):
        batch = images[step + (step == shuffle_at)].cuda()  # origin: order
        features = net(batch)  # culprit: order
        features = F.layer_norm(features, (64,), eps=epsilon)  # culprit: epsilon
        descend(optimizer, loss := F.cross_entropy(features, torch.arange(32, device="cuda")))
        print(loss.item())


def epsilon():
    """To be compared with its fixed run, as is the next: a default has changed."""
    train_small(epsilon=1e-5 if FIXED else 1e-6)


def order():
    """A resumed loader skips a batch."""
    train_small(shuffle_at=None if FIXED else 5)


def prefetch():
    """The main stream does not wait for the one that prepares its input."""
    side, weight = torch.cuda.Stream(), torch.randn(2048, 2048, device="cuda") / 45
    batch = torch.zeros_like(weight)
    for _ in range(6):
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            batch.copy_(torch.randn_like(weight) @ weight @ weight @ weight)
        if FIXED:
            torch.cuda.current_stream().wait_stream(side)
        print((batch @ weight).sum().item())  # culprit: prefetch


for name in sys.argv[1 + FIXED :]:
    torch.manual_seed(0)
    globals()[name]()
