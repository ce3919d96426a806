"""sound_programs.py NAME...: whole programs that use unwritten memory, NaNs and infinities as they mean to."""

import functools
import math
import sys

import torch
import triton
import triton.language as tl
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


def train(model, loss_of, steps=3):
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        (loss := loss_of()).backward()
        optimizer.step()
        print(loss.item())


@torch.no_grad()
def serving():
    """A paged cache that is never cleared and is moved by whole pages, top-p sampling, and beams that begin at -inf."""
    pages = torch.empty(16, 8, 64, device="cuda", dtype=torch.bfloat16)
    embed, table = nn.Embedding(200, 64).cuda().bfloat16(), torch.tensor([[3, 9, 1], [12, 0, 7]], device="cuda")
    token, beams = torch.tensor([5, 6], device="cuda"), torch.tensor([0, -math.inf], device="cuda")
    for position in range(20):
        pages[table[:, position // 8], position % 8] = x = embed(token)
        past = pages[table].flatten(1, 2)[:, None, : position + 1]
        logits = (F.scaled_dot_product_attention(x[:, None, None], past, past)[:, 0, 0] @ embed.weight.T).float() / 20
        ranked, order = logits.sort(descending=True)
        ranked[ranked.softmax(-1).cumsum(-1) - ranked.softmax(-1) > 0.9] = -math.inf
        token = order.gather(1, ranked.softmax(-1).multinomial(1))[:, 0]
        beams = beams + ranked.log_softmax(-1)[:, 0]
        print(token.tolist(), beams.tolist(), ranked.log_softmax(-1)[0, -3:].tolist())


def experts():
    """Tokens are routed into an empty tensor, under checkpointing, while another stream uploads the next batch."""
    model = nn.ModuleList([nn.Linear(64, 4), *(nn.Linear(64, 64) for _ in range(4))]).cuda()
    side = torch.cuda.Stream()

    def route(x):
        weight, chosen = model[0](x).softmax(-1).max(-1)
        y = torch.empty_like(x)
        for number, expert in enumerate(model[1:]):
            rows = (chosen == number).nonzero()[:, 0]
            y[rows] = expert(x[rows]) * weight[rows, None]
        return y

    def loss():
        with torch.cuda.stream(side):
            x = torch.randn(100, 64).pin_memory().to("cuda", non_blocking=True)
        torch.cuda.current_stream().wait_stream(side)
        x.record_stream(torch.cuda.current_stream())
        return checkpoint(route, x, use_reentrant=False).square().mean()

    train(model, loss)


def missing():
    """Targets that are NaN where nothing was measured, a policy with forbidden actions, and a guarded logarithm."""
    model = nn.GRU(6, 12, batch_first=True).cuda()

    def loss():
        targets = torch.randn(8, 10, 12).masked_fill(torch.rand(8, 10, 12) < 0.2, math.nan).cuda()
        output, _ = model(torch.randn(8, 10, 6).cuda())
        known = ~targets.isnan()
        policy = torch.distributions.Categorical(logits=output.masked_fill(~known, -math.inf))
        shares = policy.probs.detach()
        print(torch.where(shares > 0, shares * shares.log(), 0).sum().item(), (targets - output).nanmean().item())
        return F.mse_loss(output[known], targets[known]) - 0.01 * policy.entropy().mean()

    train(model, loss)


def replay_buffer():
    """A ring that is filled bit by bit, and is saved whole before it is full."""
    ring, best = torch.empty(1000, 16, device="cuda"), torch.full((), math.inf, device="cuda")
    model, filled = nn.Linear(16, 1).cuda(), 0

    def loss():
        nonlocal filled, best
        ring[filled : filled + 50] = torch.randn(50, 16, device="cuda")
        filled += 50
        value = model(ring[torch.randint(filled, (32,), device="cuda")]).square().mean()
        print(best.item())
        best = best.minimum(value.detach())
        return value

    train(model, loss, 5)
    ring.cpu()


@triton.autotune(
    [triton.Config({"BLOCK": block}) for block in (256, 512)],
    ["columns"],
    do_bench=functools.partial(triton.testing.do_bench, warmup=0, rep=0),
)
@triton.jit
def softmax_rows(target, sums, source, columns, pitch, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    x = tl.load(source + tl.program_id(0) * columns + at, mask=at < columns, other=-float("inf"))
    total = tl.log(tl.sum(tl.exp(x - tl.max(x)))) + tl.max(x)
    tl.store(target + tl.program_id(0) * pitch + at, tl.exp(x - total), mask=at < columns)
    tl.store(sums + tl.program_id(0), total)


def pitched():
    """A tuned kernel writes rows with padding, which is converted along with them and then cut off."""
    for _ in range(3):
        target, sums = torch.empty(70, 256, device="cuda"), torch.empty(128, device="cuda")
        softmax_rows[(70,)](target, sums, torch.randn(70, 200, device="cuda"), 200, 256)
        print(target.half()[:, :200].sum().item(), sums.exp()[:70].sum().item())


def diffusion():
    """Convolutions in float16 and channels-last, with a loss scale that begins too high, and an average of weights."""
    layers = nn.Conv2d(3, 32, 4, 2, 1), nn.GroupNorm(8, 32), nn.SiLU(), nn.Upsample(scale_factor=2, mode="bilinear")
    model = nn.Sequential(*layers, nn.ConvTranspose2d(32, 3, 3, 1, 1)).to("cuda", memory_format=torch.channels_last)
    average, scaler = torch.optim.swa_utils.AveragedModel(model), torch.amp.GradScaler(init_scale=2.0**26)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(10):
        noise = torch.randn(4, 3, 32, 32, device="cuda")
        with torch.autocast("cuda", torch.half):
            loss = F.mse_loss(model(noise * 0.7 + 0.1), noise)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        print(loss.item(), nn.utils.clip_grad_norm_(model.parameters(), 1.0).item())
        scaler.step(optimizer)
        scaler.update()
        average.update_parameters(model)


def graph_attention():
    """A softmax over each node's edges, some nodes having none, and sums with atomics that an argmax follows."""
    x, edges = torch.randn(3000, 16, device="cuda"), torch.randint(3000, (2, 9000), device="cuda")
    model = nn.Linear(16, 17).cuda()

    def loss():
        h = model(x)
        score = F.leaky_relu(h[edges[0], 0] + h[edges[1], 0])
        most = torch.full((3000,), -math.inf, device="cuda").scatter_reduce(0, edges[1], score.detach(), "amax")
        weight = (score - most[edges[1]]).exp()
        weight = weight / torch.zeros_like(most).index_add(0, edges[1], weight)[edges[1]]
        y = torch.zeros_like(x).index_add(0, edges[1], weight[:, None] * h[edges[0], 1:])
        print((y.argmax(1) == 3).sum().item(), most.cpu().max())
        return F.cross_entropy(y, edges[0, :3000] % 16)

    train(model, loss, 6)


torch.manual_seed(0)
for name in sys.argv[1:]:
    globals()[name]()
