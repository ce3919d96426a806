"""A loop on the CPU with no markers and no optimiser, which waits for a loader's worker."""

import time

import torch


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        time.sleep(0.03)
        return torch.ones(8).cos()


torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 8))
with torch.no_grad():
    for batch in torch.utils.data.DataLoader(Slow(), num_workers=1):  # loads
        model(batch).argmax()
