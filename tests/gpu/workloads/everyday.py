"""Whole programs as people write them: no markers, other people's models and trainers, evaluation and logging.

Usage: everyday.py [--wait] PROGRAM[+FLAW...]... Each run prints a line of JSON with its mean step. With --wait the
first prints "ready" after a few steps and goes on when it has read a line, and the process stays until its input ends.
A comment marks the lines at which a flaw's finding may point.
"""

import gc
import io
import itertools
import json
import queue
import random
import sys
import tempfile
import threading
import time

import numpy
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

WAITS_AFTER = 2
TIMED_FROM = 4


class Finished(Exception):
    pass


class Clock:
    """A program calls it after each step. It waits for the GPU only at the ends of the timed steps."""

    def __init__(self, waits):
        self.waits, self.done = waits, 0

    def __call__(self, steps):
        self.done += 1
        if self.done == WAITS_AFTER and self.waits:
            torch.cuda.empty_cache()
            print("ready", flush=True)
            sys.stdin.readline()
        if self.done == TIMED_FROM:
            torch.cuda.synchronize()
            self.began = time.perf_counter_ns()
        if self.done == TIMED_FROM + steps:
            torch.cuda.synchronize()
            raise Finished((time.perf_counter_ns() - self.began) // steps)


def llama():
    import transformers

    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 16, "vocab_size": 8192}
    with torch.device("cuda"):
        return transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=2, **sizes)).bfloat16()


def bert(layers):
    import transformers

    with torch.device("cuda"):
        return transformers.BertForSequenceClassification(transformers.BertConfig(num_hidden_layers=layers))


def vit():
    import timm

    with torch.device("cuda"):
        return timm.create_model("vit_base_patch16_224", depth=4, num_classes=16)


def finetune(flaws, tick):
    """Accumulates gradients, clips them, logs, and evaluates now and then."""
    model, texts = llama(), torch.randint(8192, (4096, 1024)).pin_memory()
    if "recompute" in flaws:
        model.gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000)
    batches, log = (part.to("cuda", non_blocking=True) for part in texts.split(4)), io.StringIO()
    for step in itertools.count(1):
        for tokens in itertools.islice(batches, 3):
            loss = model(tokens, labels=tokens).loss / 3
            loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % 5 == 0:
            print(f"step {step}: loss {loss.item():.3f}", file=log)
        if step % 6 == 1:  # The first, which builds kernels, is not timed.
            model.eval()
            with torch.no_grad():
                logits = [model(tokens).logits for tokens in itertools.islice(batches, 2)]
                if "logits" in flaws:
                    guesses = [each.cpu() for each in logits]  # flaw: logits
                else:
                    guesses = [each.argmax(-1).cpu() for each in logits]
            print(f"step {step}: evaluated {len(guesses)}", file=log)
            model.train()
        if step % 6 == 3 and "saves" in flaws:
            with tempfile.TemporaryFile() as file:
                torch.save(model.lm_head.state_dict(), file)  # flaw: saves
        tick(24)


class Photos(torch.utils.data.Dataset):
    def __init__(self):
        from PIL import Image
        from torchvision import transforms

        self.file, self.open = io.BytesIO(), Image.open
        Image.linear_gradient("L").convert("RGB").save(self.file, "JPEG")
        self.augment = transforms.Compose([transforms.RandomResizedCrop(224), transforms.PILToTensor()])

    def __len__(self):
        return 1 << 14

    def __getitem__(self, index):
        return self.augment(self.open(io.BytesIO(self.file.getvalue()))), index % 16  # flaw: no_workers


def classify(flaws, tick):
    """Mixed precision with a loss scaler, and a progress line that reads the loss."""
    workers = 0 if "no_workers" in flaws else 1 if "one_worker" in flaws else 6
    loader = DataLoader(Photos(), 96, shuffle=True, num_workers=workers, pin_memory=True)
    model, scaler, total = vit(), torch.amp.GradScaler(), 0
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)
    for images, labels in loader:  # flaw: one_worker
        images, labels = images.cuda(non_blocking=True), labels.cuda(non_blocking=True)
        with torch.autocast("cuda"):
            loss = cross_entropy(model(images / 255), labels)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        total += loss.item()
        tick(14)


def sentiment(flaws, tick):
    """It can have two flaws at once."""
    torch.set_float32_matmul_precision("highest" if "float32" in flaws else "high")
    model, words = bert(3), ["".join(random.choices("abcdefgh", k=24)) for _ in range(32 * 256)]
    optimizer, labels = torch.optim.AdamW(model.parameters(), 1e-5), torch.zeros(32, dtype=torch.long, device="cuda")

    def tokenize():
        return torch.tensor([sum(ord(letter) for letter in word) for word in words]).view(32, -1)  # flaw: tokenizes

    tokens = tokenize()
    while True:
        if "tokenizes" in flaws:
            tokens = tokenize()
        loss = model(tokens.cuda(), labels=labels).loss  # flaw: float32
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        tick(12)


@torch.inference_mode()
def serve(flaws, tick):
    """Scores the passages of requests, which it pads to one of two sizes. A quiet server mostly waits for them."""
    model, requests, sizes = bert(4).half().eval(), queue.Queue(1), random.Random(0)
    passages = torch.randint(30_000, (512, 128)).pin_memory()

    def receive():
        while True:
            time.sleep(0.025 if "quiet" in flaws else 0)
            size = sizes.randrange(256, 512)
            requests.put(passages[: size if "unpadded" in flaws else -(-size // 128) * 128])

    threading.Thread(target=receive, daemon=True).start()
    while True:
        scores = model(requests.get().cuda(non_blocking=True)).logits.softmax(-1)[:, 1]  # flaw: unpadded
        answer = [score.item() for score in scores] if "items" in flaws else scores.tolist()  # flaw: items
        json.dumps(answer)
        tick(30)


def generate(flaws, tick):
    """A step is a token. cuDNN's attention, the default on some cards, builds a kernel for each length."""
    import transformers

    torch.backends.cuda.enable_cudnn_sdp("cudnn" in flaws)

    def count(tokens, scores):
        tick(40)
        return scores

    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).half().eval()
    for length in itertools.count(20, 30):
        prompt = torch.randint(50_000, (1, length)).cuda()
        model.generate(prompt, max_new_tokens=24, pad_token_id=0, logits_processor=[count])  # flaw: cudnn


def compiled(flaws, tick):
    """torch.compile makes a graph of the forward pass and one of the backward pass."""
    layers = [(torch.nn.Linear(4096, 4096), torch.nn.GELU(), torch.nn.LayerNorm(4096)) for _ in range(4)]
    model = torch.nn.Sequential(*itertools.chain(*layers)).to("cuda", torch.bfloat16)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    loss_of = torch.compile(lambda rows: model(rows).float().square().mean(), mode="reduce-overhead")
    table, random_numbers = torch.randn(8192, 4096, device="cuda", dtype=torch.bfloat16), numpy.random.default_rng(0)
    while True:
        if "shuffles" in flaws:
            chosen = torch.from_numpy(random_numbers.permutation(1 << 19)[:8192] % 8192).cuda()  # flaw: shuffles
        else:
            chosen = torch.randint(8192, (8192,), device="cuda")
        optimizer.zero_grad()
        loss = loss_of(table[chosen])
        loss.backward()
        optimizer.step()
        loss.item()
        tick(30)


def lightning(flaws, tick):
    """The loop is Lightning's."""
    import lightning
    from lightning.pytorch.plugins.environments import LightningEnvironment

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = vit()

        def training_step(self, batch, index):
            loss = cross_entropy(self.model(batch[0].expand(-1, 3, 224, 224)), batch[1])  # flaw: empties
            self.log("loss", loss)
            return loss

        def on_train_batch_end(self, outputs, batch, index):
            if "collects" in flaws and index % 5 == 4:
                gc.collect()  # flaw: collects
            if "empties" in flaws:
                torch.cuda.empty_cache()  # flaw: empties
            tick(25)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), 1e-4)

    data = TensorDataset(torch.randn(4096, 1, 1, 1), torch.randint(16, (4096,)))
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    trainer = lightning.Trainer(precision="bf16-mixed", max_epochs=1, plugins=[LightningEnvironment()], **quiet)
    trainer.fit(Classifier(), DataLoader(data, 128, pin_memory=True))


def trainer(flaws, tick):
    """The loop is that of transformers, which waits for the GPU several times a step unless told not to."""
    import transformers

    class Ticks(transformers.TrainerCallback):
        def on_step_end(self, *arguments, **named):
            tick(16)

    texts = [{"input_ids": text, "labels": text} for text in torch.randint(8192, (1024, 1024))]
    chosen = {"per_device_train_batch_size": 6, "gradient_accumulation_steps": 2, "report_to": [], "disable_tqdm": True}
    if "defaults" not in flaws:
        chosen |= {"logging_nan_inf_filter": False, "use_cache": True, "accelerator_config": {"non_blocking": True}}
    with tempfile.TemporaryDirectory() as folder:
        settings = transformers.TrainingArguments(folder, **chosen)
        transformers.Trainer(llama(), settings, train_dataset=texts, callbacks=[Ticks()]).train()  # flaw: defaults


def main(arguments):
    runs = [argument for argument in arguments if argument != "--wait"]
    for number, run in enumerate(runs):
        program, *flaws = run.split("+")
        try:
            globals()[program](flaws, Clock(waits="--wait" in arguments and not number))
        except Finished as finished:
            result = {"run": run, "step_ns": finished.args[0]}
        torch.cuda.empty_cache()
        print(json.dumps(result), flush=True)
    if "--wait" in arguments:
        sys.stdin.read()


if __name__ == "__main__":
    main(sys.argv[1:])
