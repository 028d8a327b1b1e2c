"""Trains a PyTorch model around a layer of lattec's: `lattec build net.yaml --torch -o distance` makes it."""

import csv
from pathlib import Path

import distance
import torch
from torch import nn


def read(name: str) -> tuple[torch.Tensor, torch.Tensor]:
    with (Path(__file__).parent.parent / "digits" / name).open() as file:
        _, *rows = csv.reader(file)
    table = torch.tensor([[int(cell) for cell in row] for row in rows])
    return table[:, :64] / 16, table[:, 64]


torch.manual_seed(0)
model = nn.Sequential(distance.Net(), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 10))
solver = torch.optim.Adam(model.parameters(), lr=0.01)
images, digits = read("train.csv")
for _ in range(10):
    for batch in torch.randperm(len(images)).split(32):
        solver.zero_grad()
        nn.functional.cross_entropy(model(images[batch]), digits[batch]).backward()
        solver.step()

images, digits = read("test.csv")
with torch.no_grad():
    print(f"test accuracy: {(model.eval()(images).argmax(1) == digits).float().mean():.3f}")
