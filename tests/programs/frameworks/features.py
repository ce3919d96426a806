"""Uses much of PyTorch. Prints the results, and all that torch.profiler saw but the times."""

import functools
import threading

import torch
from torch.nn.functional import linear
from torch.profiler import profile, record_function
from torch.utils.checkpoint import checkpoint


def step(layer):
    weight.grad = None
    layer(inputs).square().sum().backward()
    print(weight.grad.tolist())


def profiled(work):
    work()
    with profile(record_shapes=True) as profiler:
        work()
    work()
    for event in sorted(profiler.profiler.kineto_results.events(), key=lambda event: event.correlation_id()):
        print("saw", event.name(), event.shapes(), event.dtypes(), event.sequence_nr())


def on_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def plain(x):
    return linear(x, weight).tanh()


def train():
    with record_function("train"):
        step(plain)
        step(lambda x: checkpoint(plain, plain(x), use_reentrant=True))
        step(lambda x: scripted(x, weight))


torch.manual_seed(0)
torch.set_num_threads(1)
weight, inputs = torch.randn(3, 3, requires_grad=True), torch.randn(2, 4, 3)
scripted = torch.jit.CompilationUnit("def layer(x, w):\n return x.matmul(w.t()).relu()\n").layer

# This sinh makes a view from another library than libtorch_cpu, with no Python in between.
library = torch.library.Library("aten", "IMPL")
alias = torch._C._dispatch_find_schema_or_throw("aten::alias", "")
library.impl("sinh", functools.partial(torch._C._dispatch_call_boxed, alias), "CPU")
for _ in range(3):
    step(lambda _: weight.cosh())

profiled(train)
on_a_thread(lambda: profiled(train))
rows = [inputs[0]] * 4
for batch in torch.utils.data.DataLoader(
    rows, 2, num_workers=1, multiprocessing_context="fork", collate_fn=lambda some: plain(some[0]).tolist()
):
    print(batch)
print(torch.rand(()).item())
