"""The GPU stage: a frozen encoder. Its weights are random and seeded, so there is nothing to download."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

FEATURES = 64 * 3 * 3


class Encode:
    def __init__(self) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.manual_seed(0)
        self.model = nn.Sequential(
            nn.Conv2d(1, 16, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv2d(16, 64, 3),
            nn.ReLU(),
            nn.AvgPool2d(4),
            nn.Flatten(),
        ).to(self.device)

    def __call__(self, batch: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        features = self.encode(torch.from_numpy(batch["image"]))
        return {"features": features.numpy(), "label": batch["label"]}

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def encode(self, images: torch.Tensor) -> torch.Tensor:
        return self.model(images.to(self.device).unsqueeze(1) / 127.5 - 1).cpu()
