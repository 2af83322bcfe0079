"""vae-tf's convolutional network for 28 x 28 images, in eager PyTorch."""

import statistics
import time

import numpy as np
import torch
from torch import nn

LATENTS, PATCH, GRID = 32, 4, 7


class Block(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            nn.Conv2d(width, width, 3, padding=1), nn.SiLU(), nn.Conv2d(width, width, 1)
        )

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return hidden + super().forward(hidden)


def examples_per_second(
    file: str, width: int, depth: int, batch: int, steps: int, repeats: int
) -> float:
    """The median over spans of `steps`, after the first."""
    cells = width * GRID**2
    encoder = nn.Sequential(
        nn.Conv2d(1, width, PATCH, PATCH),
        *(Block(width) for _ in range(depth)),
        nn.Flatten(),
        nn.Linear(cells, 2 * LATENTS),
    )
    decoder = nn.Sequential(
        nn.Linear(LATENTS, cells),
        nn.SiLU(),
        nn.Unflatten(1, (width, GRID, GRID)),
        *(Block(width) for _ in range(depth)),
        nn.Conv2d(width, PATCH**2, 1),
        nn.PixelShuffle(PATCH),
    )
    # PyTorch at its best, short of compiling.
    torch.set_flush_denormal(True)
    both = nn.ModuleList([encoder, decoder]).to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(both.parameters(), fused=True)
    pixels, ends = torch.from_numpy(np.load(file)).reshape(-1, 1, 28, 28), []
    for _ in range(repeats + 1):
        for rows in torch.randint(len(pixels), (steps, batch)):
            x = (torch.rand(batch, 1, 28, 28) < pixels[rows]).float()
            mean, log_variance = encoder(x).chunk(2, dim=1)
            logits = decoder(mean + torch.exp(log_variance / 2) * torch.randn_like(mean))
            kl = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
            cost = nn.functional.binary_cross_entropy_with_logits(logits, x, reduction="sum")
            optimizer.zero_grad()
            ((cost + kl) / batch).backward()
            optimizer.step()
        ends.append(time.perf_counter())
    return steps * batch / statistics.median(np.diff(ends))
