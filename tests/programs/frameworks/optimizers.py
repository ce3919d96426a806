"""Loops with several optimisers, of six passes each."""

import torch

torch.set_num_threads(1)
maker, critic = torch.nn.Linear(8, 8), torch.nn.Linear(8, 1)
first, second = torch.optim.Adam(critic.parameters()), torch.optim.Adam(maker.parameters())
for _ in range(6):
    critic(maker(torch.ones(8)).detach()).cos().backward()
    first.step()
    critic(maker(torch.ones(8))).backward()
    second.step()

own = {weight: torch.optim.SGD([weight], 0.1) for weight in maker.parameters()}
for weight in own:
    weight.register_post_accumulate_grad_hook(lambda weight: own[weight].step())
for _ in range(6):
    maker(torch.ones(8)).cos().sum().backward()
