"""Write pytorch.jsonl: for each layer, its inputs and weights and what PyTorch computes from them.

python pytorch.py > pytorch.jsonl
"""

import json
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

BATCH = 2


def numbers(*shape: int) -> Tensor:
    return (torch.rand(BATCH, *shape) * 4 - 2).round(decimals=2)


def labels(count: int, *shape: int) -> Tensor:
    return torch.randint(count, (BATCH, *shape))


def stored(t: Tensor) -> dict[str, Any]:
    return {"shape": list(t.shape), "values": [float(f"{v:.9g}") for v in t.flatten().tolist()]}


def case(layer: str, module: Callable[..., Any], *inputs: Tensor, call: Callable[..., Any] | None = None) -> None:
    """Print one case. `call` runs the module where plain calling will not do."""
    names = "abc"[: len(inputs)]
    before: dict[str, Tensor] = module.state_dict() if isinstance(module, nn.Module) else {}
    for value in before.values():
        value.copy_((torch.rand(value.shape) - 0.5).round(decimals=2))
    before.pop("num_batches_tracked", None)
    if "running_var" in before:
        before["running_var"].abs_()
    given = {"y." + name.replace("_l0", ""): stored(value) for name, value in before.items()}
    given |= {name: stored(value) for name, value in zip(names, inputs, strict=True)}
    want = {"y": stored(call(module, *inputs) if call else module(*inputs))}
    training = "running_var" in before and getattr(module, "training", False)
    if training:
        want |= {"y." + name: stored(before[name]) for name in ("running_mean", "running_var")}
    dtypes = {
        name: str(x.dtype).replace("torch.", "").replace("t64", "t32") for name, x in zip(names, inputs, strict=True)
    }
    declared = ", ".join(
        f"{name}: {{shape: {list(x.shape[1:])}, dtype: {dtypes[name]}}}" for name, x in zip(names, inputs, strict=True)
    )
    net = f"{{inputs: {{{declared}}}, outputs: y, layers: [{{name: y, from: [{', '.join(names)}], type: {layer}}}]}}"
    row = {"layer": layer, "net": net, "training": training, "given": given, "want": want}
    print(json.dumps(row, separators=(",", ":")))


def windows() -> None:
    case("conv, filters: 2, kernel: 3, stride: 2, pad: 1", nn.Conv1d(2, 2, 3, 2, 1), numbers(2, 7))
    case(
        "conv, filters: 4, kernel: [2, 3], pad: [0, 2], dilation: [1, 2], groups: 2, bias: false",
        nn.Conv2d(2, 4, (2, 3), 1, (0, 2), (1, 2), 2, False),
        numbers(2, 3, 3),
    )
    case("conv, filters: 1, kernel: 2", nn.Conv3d(2, 1, 2), numbers(2, 2, 3, 3))
    case(
        "conv_transpose, filters: 2, kernel: [3, 2], stride: 2, pad: [1, 0], output_pad: [1, 0], groups: 2",
        nn.ConvTranspose2d(4, 2, (3, 2), 2, (1, 0), (1, 0), 2),
        numbers(4, 2, 2),
    )
    case("conv_transpose, filters: 3, kernel: 2, dilation: 3", nn.ConvTranspose1d(2, 3, 2, dilation=3), numbers(2, 3))
    case("max_pool, kernel: 3, stride: 2, pad: 1, ceil: true", nn.MaxPool2d(3, 2, 1, ceil_mode=True), numbers(1, 4, 5))
    case("max_pool, global: true", nn.AdaptiveMaxPool2d(1), numbers(2, 2, 3))
    case("avg_pool, kernel: 3, stride: 2, pad: 1, ceil: true", nn.AvgPool2d(3, 2, 1, True), numbers(1, 4, 5))
    case("avg_pool, kernel: 2, pad: 1, count_pad: false", nn.AvgPool2d(2, None, 1, False, False), numbers(1, 3, 4))
    for options, resize in {
        "scale: 2": nn.Upsample(scale_factor=2),
        "size: [5, 3]": nn.Upsample((5, 3)),
        "scale: 2, mode: bilinear": nn.Upsample(scale_factor=2, mode="bilinear"),
        "scale: 1.7, mode: bilinear": nn.Upsample(scale_factor=1.7, mode="bilinear"),
        "size: [1, 2], mode: bilinear": nn.Upsample((1, 2), mode="bilinear"),
        "size: [5, 3], mode: bilinear, align_corners: true": nn.Upsample((5, 3), None, "bilinear", True),
        "size: [6, 5], mode: bicubic": nn.Upsample((6, 5), mode="bicubic"),
    }.items():
        case("interpolate, " + options, resize, numbers(1, 3, 4))


def norms() -> None:
    case("batch_norm, eps: 0.01", nn.BatchNorm1d(3, 0.01).eval(), numbers(3, 2))
    case("batch_norm, momentum: 0.3", nn.BatchNorm2d(2, momentum=0.3), numbers(2, 2, 2))
    case("layer_norm", nn.LayerNorm(4), numbers(2, 4))
    case("layer_norm, affine: false", nn.LayerNorm(4, elementwise_affine=False), numbers(4))
    case("group_norm, groups: 2", nn.GroupNorm(2, 4), numbers(4, 3))
    case("lrn, size: 4, alpha: 0.5, k: 2", nn.LocalResponseNorm(4, 0.5, k=2), numbers(5, 2))


def elements() -> None:
    for layer, module in {
        "relu": nn.ReLU(),
        "relu, slope: 0.1": nn.LeakyReLU(0.1),
        "prelu": nn.PReLU(),
        "prelu, per_channel: true": nn.PReLU(2),
        "tanh": nn.Tanh(),
        "sigmoid": nn.Sigmoid(),
        "silu": nn.SiLU(),
        "gelu": nn.GELU(),
        "gelu, approximate: tanh": nn.GELU("tanh"),
        "softmax": nn.Softmax(1),
        "log_softmax, axis: -1": nn.LogSoftmax(2),
        "dropout": nn.Dropout().eval(),
        "identity": nn.Identity(),
        "flatten": nn.Flatten(),
    }.items():
        case(layer, module, numbers(2, 3))
    case("scale", nn.GroupNorm(1, 2), numbers(2, 3), call=lambda m, a: a * m.weight[:, None] + m.bias[:, None])
    case("add, weights: [1, -2]", lambda a, b: a - 2 * b[:, None], numbers(2, 3), numbers(3))
    case("mul", lambda a, b, c: a * b * c, numbers(2, 3), numbers(2, 1), numbers(1, 3))
    case("max", torch.maximum, numbers(4), numbers(4))
    case("concat, axis: 1", lambda *x: torch.cat(x, 2), numbers(2, 1), numbers(2, 3), numbers(2, 2))
    case("reshape, shape: [-1, 2]", lambda a: a.reshape(BATCH, -1, 2), numbers(2, 3))
    case("transpose", lambda a: a.mT, numbers(2, 3))
    case("transpose, order: [2, 0, 1]", lambda a: a.permute(0, 3, 1, 2), numbers(2, 3, 2))
    case("slice, axis: 1, start: 1, end: -1, step: 2", lambda a: a[:, :, 1:-1:2], numbers(2, 5))
    case("slice, step: -2", lambda a: a.flip(1)[:, ::2], numbers(5))


def pairs() -> None:
    for layer, function in {"elu, alpha: 0.5": nn.ELU(0.5), "softplus": nn.Softplus(), "abs": torch.abs}.items():
        case(layer, function, numbers(4))
    case("power, exponent: 1.5, scale: 0.5, shift: 2", lambda a: (a / 2 + 2) ** 1.5, numbers(4))
    case("gate", lambda a, b: a * b[:, :, None], numbers(2, 3), numbers(2))
    case("chunk, count: 3, index: 1, axis: -1", lambda a: a.chunk(3, -1)[1], numbers(2, 6))
    case("crop, offset: [1, 0]", lambda a, _: a[:, :, 1:3, :2], numbers(2, 4, 3), numbers(1, 2, 2))
    case("reshape, shape: [0, -1]", lambda a: a.flatten(2), numbers(2, 2, 2))
    case(
        "spatial_lrn, size: 3, alpha: 2", lambda a: a / (1 + 2 * F.avg_pool2d(a * a, 3, 1, 1)) ** 0.75, numbers(1, 3, 4)
    )
    case(
        "euclidean_loss",
        lambda a, b: F.mse_loss(a.flatten(1), b, reduction="sum") / 2 / BATCH,
        numbers(2, 2),
        numbers(4),
    )
    cross = F.binary_cross_entropy_with_logits
    case("sigmoid_loss", cross, numbers(3) * 50, numbers(3).abs() / 2)
    case("sigmoid_loss, sum: true", lambda a, b: cross(a, b, reduction="sum") / BATCH, numbers(3), numbers(3).abs() / 2)
    case("softmax_loss, ignore: 1", nn.CrossEntropyLoss(ignore_index=1), numbers(3, 4), labels(3, 4))
    for option, apart in {"": lambda d: (9 - d).relu() ** 2, ", squared: true": lambda d: (9 - d * d).relu()}.items():

        def contrast(a: Tensor, b: Tensor, c: Tensor, apart: Callable[[Tensor], Tensor] = apart) -> Tensor:
            d = (a - b).norm(dim=1)
            return torch.where(c == 1, d * d, apart(d)).mean() / 2

        case("contrastive_loss, margin: 9" + option, contrast, numbers(2), numbers(2), torch.tensor([0, 1]))


def products() -> None:
    case("dense, units: 2", nn.Linear(6, 2), numbers(2, 3), call=lambda m, a: m(a.flatten(1)))
    case("dense, units: 2, last_axis: true", nn.Linear(3, 2), numbers(2, 3))
    case("matmul", lambda a, b: a @ b[:, None], numbers(2, 2, 3), numbers(3, 2))
    case("embedding, count: 4, units: 2", nn.Embedding(4, 2), labels(4, 3))
    later = torch.ones(3, 3, dtype=torch.bool).triu(1)
    heads = nn.MultiheadAttention(4, 2, batch_first=True)
    case("attention, heads: 2, causal: true", heads, numbers(3, 4), call=lambda m, a: m(a, a, a, attn_mask=later)[0])
    case("attention, heads: 2", heads, numbers(2, 4), numbers(3, 4), call=lambda m, a, b: m(a, b, b)[0])
    for name, cell in {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}.items():
        both = cell(2, 2, batch_first=True, bidirectional=True)
        case(f"{name}, units: 2, bidirectional: true", both, numbers(3, 2), call=lambda m, a: m(a)[0])
        plain = cell(2, 3, batch_first=True, bias=False)
        case(f"{name}, units: 3, bias: false, last: true", plain, numbers(2, 2), call=lambda m, a: m(a)[0][:, -1])
    case("lstm, units: 2", nn.LSTM(2, 2, batch_first=True), numbers(1, 2), call=lambda m, a: m(a)[0])
    case("softmax_loss", F.cross_entropy, numbers(3, 2), labels(3, 2))
    case("mse_loss", F.mse_loss, numbers(2, 2), numbers(2, 2))
    case("accuracy", lambda a, b: (a.argmax(1) == b).double().mean(), numbers(2, 5), labels(2, 5))


def rotated(x: Tensor, base: float) -> Tensor:
    """Give heads [N, H, T, D] their rotary positions, as complex products."""
    re, im = x.chunk(2, -1)
    angles = torch.outer(torch.arange(x.shape[2]), base ** (-torch.arange(re.shape[-1]) / re.shape[-1]))
    turned = torch.complex(re, im) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1)


class Grouped(nn.Module):
    """Causal attention with two heads of four elements, one head of keys, and rotary positions."""

    def __init__(self) -> None:
        super().__init__()
        self.in_proj_weight = nn.Parameter(torch.empty(16, 8))
        self.out_proj = nn.Linear(8, 8, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = F.linear(x, self.in_proj_weight).unflatten(-1, (4, 4)).transpose(1, 2).split([2, 1, 1], 1)
        y = F.scaled_dot_product_attention(rotated(q, 50), rotated(k, 50), v, is_causal=True, enable_gqa=True)
        return F.linear(y.transpose(1, 2).flatten(2), self.out_proj.weight)


def transformers() -> None:
    case("rms_norm", nn.RMSNorm(4, 1e-6), numbers(2, 4))
    case(
        "attention, heads: 2, key_heads: 1, causal: true, rotary: true, rotary_base: 50, bias: false",
        Grouped(),
        numbers(3, 8),
    )
    heads = nn.MultiheadAttention(4, 2, batch_first=True)
    behind = torch.arange(4)[:, None] - torch.arange(4)
    case(
        "attention, heads: 2, window: 2",
        heads,
        numbers(4, 4),
        call=lambda m, a: m(a, a, a, attn_mask=behind.abs() >= 2)[0],
    )
    case(
        "attention, heads: 2, window: 2, causal: true",
        heads,
        numbers(4, 4),
        call=lambda m, a: m(a, a, a, attn_mask=(behind < 0) | (behind >= 2))[0],
    )
    case(
        "attention, heads: 2, mask: true, score_bias: true",
        heads,
        numbers(3, 4),
        torch.tensor([[1, 1, 0], [0, 1, 0]]),
        numbers(2, 3, 3),
        call=lambda m, a, b, c: m(a, a, a, key_padding_mask=b.double().log(), attn_mask=c.flatten(0, 1))[0],
    )
    case(
        "softmax_loss, axis: -1, label_smoothing: 0.2, ignore: 2",
        lambda a, b: F.cross_entropy(a.mT, b, ignore_index=2, label_smoothing=0.2),
        numbers(4, 3),
        labels(3, 4),
    )
    case("accuracy, axis: 1", lambda a, b: (a.argmax(2) == b).double().mean(), numbers(5, 2), labels(2, 5))


if __name__ == "__main__":
    torch.manual_seed(1)
    torch.set_default_dtype(torch.float64)
    with torch.no_grad():
        for group in (windows, norms, elements, products, pairs, transformers):
            group()
