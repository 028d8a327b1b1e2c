"""A net that lattec has compiled, as a torch.nn.Module. This package needs only PyTorch."""

from __future__ import annotations

import functools
from typing import Any

import torch

from . import _cpu, _cuda
from ._files import NET, dtype_of, stored
from ._plan import Device, Plan

__all__ = ["Net"]


class Net(torch.nn.Module):
    """Takes the inputs that the net's outputs need, in order, and returns the output or a tuple of them."""

    def __init__(self) -> None:
        super().__init__()
        # These tables take any name, while add_module would refuse a layer that is called "train" or "float".
        for param in NET["params"]:
            owner: torch.nn.Module = self
            *path, leaf = param["name"].split(".")
            for name in path:
                owner = owner._modules.setdefault(name, torch.nn.Module())
            value = stored(param["name"])
            if param["trained"]:
                owner._parameters[leaf] = torch.nn.Parameter(value)
            else:
                owner._buffers[leaf] = value

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor | tuple[torch.Tensor, ...]:
        params = [_find(self, path, leaf) for path, leaf in _PATHS]
        device, batch = _check(inputs, params)
        mode = len(NET["modes"]) - 1 if self.training else 0
        gradients = torch.is_grad_enabled() and any(t.requires_grad for t in (*inputs, *params))
        sizes = _split(batch, mode)
        if len(sizes) == 1:
            outputs = _run(_load(device, mode, batch, gradients), *inputs, *params)
        elif not sizes:
            outputs = tuple(torch.empty(0, *o["shape"][1:], dtype=dtype_of(o), device=device) for o in NET["outputs"])
        else:
            parts = [x.split(sizes) if spec["batched"] else [x] * len(sizes) for x, spec in zip(inputs, NET["inputs"])]
            results = [_run(_load(device, mode, size, gradients), *part, *params) for size, *part in zip(sizes, *parts)]
            outputs = tuple(torch.cat(pieces) for pieces in zip(*results))
        return outputs[0] if len(outputs) == 1 else outputs

    def extra_repr(self) -> str:
        inputs, outputs = (", ".join(spec["name"] for spec in NET[side]) for side in ("inputs", "outputs"))
        return f"{NET['name']}: {inputs} -> {outputs}"


_PATHS = [(path, leaf) for *path, leaf in (param["name"].split(".") for param in NET["params"])]
_SPECS = [
    (kind, spec["name"], dtype_of(spec), tuple(spec["shape"]), spec["batched"])
    for kind, specs in (("input", NET["inputs"]), ("parameter", NET["params"]))
    for spec in specs
]


def _find(owner: Any, path: list[str], leaf: str) -> torch.Tensor:
    """Look a parameter up afresh, since to(), load_state_dict and parametrizations may replace it."""
    for name in path:
        owner = owner._modules[name]
    for table in (owner._parameters, owner._buffers):
        if table.get(leaf) is not None:
            return table[leaf]
    return getattr(owner, leaf)


def _check(inputs: tuple[torch.Tensor, ...], params: list[torch.Tensor]) -> tuple[torch.device, int]:
    """Return the device and the size of the batch. Kernels trust their arguments, so nothing else may reach one."""
    if len(inputs) != len(NET["inputs"]):
        names = ", ".join(spec["name"] for spec in NET["inputs"])
        raise TypeError(f"{NET['name']} takes the inputs ({names}), but was given {len(inputs)}")
    device, batch = None, None
    for t, (kind, name, dtype, shape, batched) in zip((*inputs, *params), _SPECS):
        if not isinstance(t, torch.Tensor) or t.layout != torch.strided or t.is_nested:
            raise TypeError(f"{kind} {name!r} must be a dense tensor, and is a {type(t).__name__} that is not")
        if t.dtype != dtype:
            raise TypeError(f"{kind} {name!r} is {t.dtype}, but must be {dtype}")
        if batched and batch is None and t.dim() > 0:
            batch = t.shape[0]
        if t.shape != ((batch, *shape[1:]) if batched else shape):
            wanted = ", ".join(map(str, ("batch" if batch is None else batch, *shape[1:]) if batched else shape))
            raise ValueError(f"{kind} {name!r} has the shape {list(t.shape)}, but must have [{wanted}]")
        if device is None:
            device = t.device
        elif t.device != device:
            raise RuntimeError(f"{kind} {name!r} is on {t.device}, but {_SPECS[0][0]} {_SPECS[0][1]!r} is on {device}")
    return device or torch.device("cpu"), NET["modes"][0]["batches"][0] if batch is None else batch


def _split(batch: int, mode: int) -> list[int]:
    """Cover a batch with the sizes that have been compiled."""
    sizes = NET["modes"][mode]["batches"]
    if batch == sizes[0]:
        return [batch]
    if not NET["modes"][mode]["any_batch"]:
        raise ValueError(
            f"{NET['name']} takes only batches of {sizes[0]}{' in training' if mode else ''}, since their items may "
            f"depend on each other: for {batch}, build it with --batch {batch}"
        )
    parts: list[int] = []
    for size in sizes:
        count, batch = divmod(batch, size)
        parts += [size] * count
    return parts


@functools.cache
def _open(device: torch.device) -> Device:
    targets = [target for target in NET["targets"] if target["device"] == device.type]
    if not targets:
        advice = ": build it with --backend cuda" if device.type == "cuda" else ""
        raise RuntimeError(f"{NET['name']} has no code for tensors on {device}{advice}")
    return _cuda.Card(device, targets) if device.type == "cuda" else _cpu.CPU(targets)


@functools.cache
def _load(device: torch.device, mode: int, batch: int, gradients: bool) -> Plan:
    earlier = sum(len(other["batches"]) for other in NET["modes"][:mode]) + NET["modes"][mode]["batches"].index(batch)
    opened = _open(device)
    return Plan(opened.target["plans"][2 * earlier + gradients], opened)


def _run(plan: Plan, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
    fitted = [plan.device.fit(t) for t in tensors]
    if plan.differentiable:
        return _Call.apply(plan, *fitted)
    with torch.no_grad():
        return plan.outputs(plan.forward(fitted))


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: Plan, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        memory = plan.forward(tensors)
        ctx.plan, ctx.wanted = plan, tuple(ctx.needs_input_grad[1:])
        ctx.save_for_backward(*(memory[block] for block in plan.kept(ctx.wanted)))
        return plan.outputs(memory)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return (_backward_in_graph if torch.is_grad_enabled() else _backward)(ctx, *gradients)


def _backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    return None, *ctx.plan.backward(ctx.wanted, ctx.saved_tensors, gradients)


class _NoSecondDerivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: torch.Tensor, *sources: torch.Tensor) -> torch.Tensor:
        return gradient.view_as(gradient)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> None:
        raise RuntimeError(f"{NET['name']} has no second derivatives")


def _backward_in_graph(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    """once_differentiable would take a gradient for a constant whenever those that it is given are constants."""
    with torch.no_grad():
        results = _backward(ctx, *gradients)
    source = torch.empty(0, requires_grad=True)
    return tuple(r if r is None else _NoSecondDerivative.apply(r, source, *gradients) for r in results)
