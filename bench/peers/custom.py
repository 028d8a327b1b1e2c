"""Layers that users write themselves: each as the usual PyTorch code, and as ensembles of the neurons in neurons.py.

A module's parameters and buffers have the names of the net's weights and further inputs.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from workloads import Workload

STEPS, FEATURES, UNITS = 256, 48, 96
NODES, EDGES = 2000, 12000
SPAN = 64


class Messages(nn.Module):
    """Each node of a graph sums the features that come in along its edges."""

    LAYERS = f"""
  - {{name: sent, type: dense, units: {FEATURES}, last_axis: true, from: x}}
  - name: received
    type: ensemble
    neuron: Receive
    shape: {{node: {NODES}, f: {FEATURES}}}
    connect: {{features: "sent[:, f]", tails: tails, heads: heads}}"""

    def __init__(self) -> None:
        super().__init__()
        self.sent, self.y = nn.Linear(FEATURES, FEATURES), nn.Linear(NODES * FEATURES, 10)
        self.tails, self.heads = (nn.Buffer(torch.randint(NODES, (EDGES,))) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        sent = self.sent(x)
        return self.y(torch.zeros_like(sent).index_add(1, self.heads, sent.index_select(1, self.tails)).flatten(1))


class Curves(nn.Module):
    """A learned piecewise-linear function on every connection, as in Kolmogorov-Arnold networks."""

    LAYERS = f"""
  - {{name: mixed, type: dense, units: {UNITS}}}
  - {{name: squashed, type: sigmoid}}
  - {{name: curves, type: ensemble, neuron: Curve, shape: {{o: {UNITS}}}, connect: {{inputs: squashed}}}}"""

    def __init__(self) -> None:
        super().__init__()
        self.mixed, self.y = nn.Linear(FEATURES, UNITS), nn.Linear(UNITS, 10)
        self.curves = nn.ParameterDict({"points": torch.randn(UNITS, UNITS, 10) / 10})

    def forward(self, x: Tensor) -> Tensor:
        distances = 8 * self.mixed(x).sigmoid().unsqueeze(2) - torch.arange(10, device=x.device)
        return self.y(torch.einsum("bip,oip->bo", (1 - distances.abs()).clamp(min=0), self.curves["points"]))


class Sliding(nn.Module):
    """Attention to the last few positions, with capped scores."""

    LAYERS = f"""
  - {{name: query, type: dense, units: {UNITS}, last_axis: true, from: x}}
  - {{name: value, type: dense, units: {UNITS}, last_axis: true, from: x}}
  - name: attended
    type: ensemble
    neuron: Nearby
    shape: {{t: {STEPS}, u: {UNITS}}}
    connect: {{query: "query[t, :]", keys: "value[t-{SPAN - 1}:t+1, :]", values: "value[t-{SPAN - 1}:t+1, u]"}}"""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.value = nn.Linear(FEATURES, UNITS), nn.Linear(FEATURES, UNITS)
        self.y = nn.Linear(STEPS * UNITS, 10)

    def forward(self, x: Tensor) -> Tensor:
        values = functional.pad(self.value(x), (0, 0, SPAN - 1, 0))
        # At this length a band of the whole product is quicker than unfolding the windows.
        weights = (self.query(x) @ values.transpose(-1, -2) / 8).tanh().exp().triu().tril(SPAN - 1)
        return self.y((weights @ values / weights.sum(2, keepdim=True)).flatten(1))


WORKLOADS = {
    "messages": Workload(Messages, (NODES, FEATURES), 10, "custom", Messages.LAYERS),
    "curves": Workload(Curves, (FEATURES,), 10, "custom", Curves.LAYERS),
    "sliding": Workload(Sliding, (STEPS, FEATURES), 10, "custom", Sliding.LAYERS),
}

BATCHES = {"messages": 1, "curves": 256, "sliding": 8}
CASES = {device: [(name, "train", batch) for name, batch in BATCHES.items()] for device in ("cpu", "cuda")}
