"""Single layers of random kinds and sizes, which show whether speed holds one step away from the usual nets."""

import math
import random
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from workloads import Workload

Shape = tuple[int, ...]
# What builds a layer, and the shape of one item of its input.
Drawn = tuple[Callable[[], nn.Module], Shape]

# A batch has about this many elements on a CPU, and GPU_SCALE times as many on a GPU.
ELEMENTS, GPU_SCALE = 800_000, 8


class Function(nn.Module):
    def __init__(self, name: str, call: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.name, self.call = name, call

    def forward(self, x: Tensor) -> Tensor:
        return self.call(x)

    def __repr__(self) -> str:
        return self.name


class Alone(nn.Module):
    """A layer with as little round it as training needs: a gain to take its input's gradient, and a small classifier."""

    def __init__(self, build: Callable[[], nn.Module], shape: Shape) -> None:
        super().__init__()
        self.gain, self.layer = nn.Parameter(torch.empty(shape[-1]).uniform_(0.5, 1.5)), build()
        self.classify = nn.Linear(self.energy(torch.randn(2, *shape)).shape[1], 10)

    def energy(self, x: Tensor) -> Tensor:
        result = self.layer(self.gain * x)
        if isinstance(self.layer, nn.RNNBase):
            result = result[0]
        return result.square().mean(tuple(range(2, result.dim())))

    def forward(self, x: Tensor) -> Tensor:
        return self.classify(self.energy(x))


def picture(draw: random.Random, rank: int) -> Shape:
    low, high = {1: (400, 3000), 2: (12, 72), 3: (8, 18)}[rank]
    return (8 * draw.choice([1, 2, 3, 4, 6, 8, 12, 16]), *[draw.randint(low, high)] * rank)


def any_rank(draw: random.Random) -> int:
    return draw.choices([1, 2, 3], [1, 3, 1])[0]


def convolution(draw: random.Random) -> Drawn:
    rank = any_rank(draw)
    shape, taps = picture(draw, rank), draw.randint(1, 3 if rank == 3 else 7)
    groups = draw.choices([1, 4, shape[0]], [3, 1, 1])[0]
    stride, dilation = draw.choices([1, 2, 3], [4, 2, 1], k=2)
    kind = getattr(nn, draw.choices(["Conv", "ConvTranspose"], [3, 1])[0] + f"{rank}d")
    filters = groups if groups == shape[0] else 8 * draw.randint(2, 16)
    padding = (taps - 1) * dilation // 2
    return partial(kind, shape[0], filters, taps, stride, padding, dilation=dilation, groups=groups), shape


def pooling(draw: random.Random) -> Drawn:
    rank, size = any_rank(draw), draw.randint(2, 5)
    kind = getattr(nn, draw.choice(["MaxPool", "AvgPool"]) + f"{rank}d")
    return partial(kind, size, draw.randint(1, size), draw.randint(0, size // 2)), picture(draw, rank)


def normalisation(draw: random.Random) -> Drawn:
    shape = picture(draw, 2)
    kinds: list[Callable[[], nn.Module]] = [
        partial(nn.GroupNorm, draw.choice([1, 2, 8]), shape[0]),
        partial(nn.InstanceNorm2d, shape[0], affine=True),
        partial(nn.LayerNorm, shape[2]),
        partial(draw.choice([nn.Softmax, nn.LogSoftmax]), draw.randint(1, 3)),
    ]
    return draw.choice(kinds), shape


def rearrangement(draw: random.Random) -> Drawn:
    axis, count, mode = draw.randint(2, 3), draw.randint(2, 6), draw.choice(["nearest", "bilinear", "bicubic"])
    kinds: list[Callable[[], nn.Module]] = [
        partial(nn.Upsample, scale_factor=draw.choice([0.5, 1.25, 2]), mode=mode),
        partial(draw.choice([nn.ReflectionPad2d, nn.ReplicationPad2d]), count),
        partial(nn.PixelShuffle, 2),
        partial(nn.Unfold, 3, stride=draw.randint(1, 3)),
        partial(Function, f"running sum along {axis}", lambda x: x.cumsum(axis) / 8),
        partial(Function, f"top {count} along {axis}", lambda x: x.topk(count, axis).values),
        partial(Function, f"channels swapped with {axis}", lambda x: x.transpose(1, axis)),
        partial(Function, f"flipped along {axis}", lambda x: x + x.flip(axis).tanh()),
    ]
    return draw.choice(kinds), picture(draw, 2)


def attention(draw: random.Random) -> Drawn:
    causal = draw.choice([False, True])

    def attend(x: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(x.tanh(), x / 2, x, is_causal=causal)

    shape = (draw.choice([2, 6, 12]), draw.randint(40, 800), draw.choice([32, 64, 80]))
    return partial(Function, "causal attention" if causal else "attention", attend), shape


def sequence(draw: random.Random) -> Drawn:
    shape, units = (draw.randint(16, 120), draw.randint(10, 320)), draw.choice([24, 64, 200, 384])
    if kind := draw.choice([nn.RNN, nn.GRU, nn.LSTM, None]):
        return partial(kind, shape[1], units, batch_first=True, bidirectional=draw.choice([False, True])), shape
    return partial(nn.Linear, shape[1], 3 * units), shape


KINDS = {convolution: 8, pooling: 2, normalisation: 2, rearrangement: 4, attention: 1, sequence: 2}


def layer(seed: int, device: str) -> tuple[Workload, int]:
    """Return the workload of a seed, and its batch."""
    draw = random.Random(seed)
    build, shape = draw.choices(list(KINDS), list(KINDS.values()))[0](draw)
    batch = min(max(ELEMENTS // math.prod(shape), 1), 32) * (GPU_SCALE if device == "cuda" else 1)
    return Workload(partial(Alone, build, shape), shape, 10, "sweep", note=f"{build()!r} on {shape}"), batch
