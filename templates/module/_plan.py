"""Runs a plan: a list of launches of kernels, whose buffers lie in blocks of PyTorch's memory.

A block is one tensor. "input:x", "param:w" and "output:y" hold one buffer each, and the others many:

    derived   what follows from constants alone; it is filled once
    saved     what forward leaves for backward
    work      temporaries, which last for one phase
    local     the temporaries of each thread
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from ._files import NET, dtype_of, stored

Memory = dict[str, torch.Tensor]

_SEED = "input:$seed"
_NEXT = "output:$next/"
_CONSTANT = "param:$constant/"
_ARGUMENTS = [f"input:{spec['name']}" for spec in NET["inputs"]] + [f"param:{spec['name']}" for spec in NET["params"]]
_GRADIENTS = [f"output:$grad/{spec['name']}" for spec in NET["inputs"] + NET["params"]]
_RESULTS = [f"output:$result/{spec['name']}" for spec in NET["outputs"]]
_GIVEN = [f"input:$grad/$result/{spec['name']}" for spec in NET["outputs"]]


@dataclass
class Selection:
    """Those of a plan's launches from first up to end that are to run, and the buffers that they take."""

    plan: dict[str, Any]
    first: int
    end: int
    launches: set[int]
    buffers: list[tuple[int, str, int]]  # each one's number, block and offset


class Device(Protocol):
    device: torch.device
    target: dict[str, Any]

    def load(self, selection: Selection) -> Callable[[Memory], None]:
        """Return what runs the launches. It is given every block but work and local."""

    def allocate(self, size: int) -> torch.Tensor:
        """Return a block of so many bytes."""

    def fit(self, tensor: torch.Tensor) -> torch.Tensor:
        """Return the tensor, or a copy if kernels cannot read it as it lies."""

    def finish(self) -> None:
        """Wait for the launches so far."""

    def may_wait(self) -> bool:
        """Say whether the host may read a result now."""


class Phase:
    def __init__(self, plan: dict[str, Any], device: Device, first: int, end: int, wanted: set[str] | None) -> None:
        launches = set(range(first, end)) if wanted is None else _needed(plan, first, end, wanted)
        used = sorted({arg for n in launches for arg in plan["launches"][n]["args"]})
        written = {arg for n in launches for arg in plan["launches"][n]["args"][: plan["launches"][n]["writes"]]}
        buffers = [(n, plan["buffers"][n]["block"], plan["buffers"][n]["offset"]) for n in used]
        self.device = device.device
        self.blocks = list(dict.fromkeys(block for _, block, _ in buffers))
        self.results = [
            (block, plan["buffers"][n]["shape"], dtype_of(plan["buffers"][n]))
            for n, block, _ in buffers
            if n in written and block.startswith("output:")
        ]
        self.launch = device.load(Selection(plan, first, end, launches, buffers))

    def run(self, memory: Memory) -> None:
        for block, shape, dtype in self.results:
            memory[block] = torch.empty(shape, dtype=dtype, device=self.device)
        self.launch(memory)


def _needed(plan: dict[str, Any], first: int, end: int, wanted: set[str]) -> set[int]:
    """Return the launches that some blocks depend on, so that no time goes on a gradient that nobody asked for."""
    writers: dict[int, list[int]] = {}
    for n in range(first, end):
        for arg in plan["launches"][n]["args"][: plan["launches"][n]["writes"]]:
            writers.setdefault(arg, []).append(n)
    needed, pending = set(), [n for n, buffer in enumerate(plan["buffers"]) if buffer["block"] in wanted]
    while pending:
        for n in writers.pop(pending.pop(), []):
            needed.add(n)
            pending += plan["launches"][n]["args"]
    return needed


class Plan:
    """The net at one batch size, on one device. Any number of calls may await their backward at once."""

    def __init__(self, plan: dict[str, Any], device: Device) -> None:
        self.plan, self.device = plan, device
        self.differentiable = plan["backward"] < len(plan["launches"])
        blocks = [buffer["block"] for buffer in plan["buffers"]]
        self.random = _SEED in blocks
        self.statistics = [(f"param:{block[len(_NEXT) :]}", block) for block in blocks if block.startswith(_NEXT)]
        self.fixed = {b: stored(b.partition(":")[2]).to(device.device) for b in blocks if b.startswith(_CONSTANT)}
        self.fixed["derived"] = device.allocate(plan["bytes"]["derived"])
        self.saves = "saved" in blocks
        Phase(plan, device, 0, plan["forward"], None).run(self.fixed)
        device.finish()  # Later calls may be on other streams.
        self._forward = Phase(plan, device, plan["forward"], plan["backward"], None)
        self._backwards: dict[tuple[bool, ...], tuple[Phase, list[str]]] = {}

    def forward(self, tensors: Sequence[torch.Tensor]) -> Memory:
        memory = self.fixed | dict(zip(_ARGUMENTS, tensors))
        if self.saves:
            memory["saved"] = self.device.allocate(self.plan["bytes"]["saved"])
        if self.random:
            memory[_SEED] = torch.randint(1 << NET["seed_bits"], (), device=self.device.device)
        self._check(memory, "input:")
        self._forward.run(memory)
        self._check(memory, "output:")
        for param, following in self.statistics:
            own, memory[param] = memory[param], memory[param].clone()  # Backward sees the old values.
            own.copy_(memory[following])
        return memory

    def _check(self, memory: Memory, kind: str) -> None:
        for check in self.plan["checks"]:
            if check["block"].startswith(kind) and memory[check["block"]].numel() and self.device.may_wait():
                for value in torch.stack(memory[check["block"]].aminmax()).tolist():
                    if not check["low"] <= value <= check["high"]:
                        raise IndexError(
                            f"layer {check['layer']!r}: {check['what']} {value} is out of range: "
                            f"it must be from {check['low']} to {check['high']}"
                        )

    def outputs(self, memory: Memory) -> tuple[torch.Tensor, ...]:
        return tuple(memory[block] for block in _RESULTS)

    def _backward(self, wanted: tuple[bool, ...]) -> tuple[Phase, list[str]]:
        if wanted not in self._backwards:
            blocks = {block for block, asked in zip(_GRADIENTS, wanted) if asked}
            phase = Phase(self.plan, self.device, self.plan["backward"], len(self.plan["launches"]), blocks)
            others = {"work", "local", *self.fixed, *_GIVEN, *(block for block, _, _ in phase.results)}
            self._backwards[wanted] = phase, [block for block in phase.blocks if block not in others]
        return self._backwards[wanted]

    def kept(self, wanted: tuple[bool, ...]) -> list[str]:
        """Return the blocks that backward needs of forward, to give the gradients of the wanted arguments."""
        return self._backward(wanted)[1]

    def backward(
        self, wanted: tuple[bool, ...], kept: Sequence[torch.Tensor], gradients: Sequence[torch.Tensor]
    ) -> list[torch.Tensor | None]:
        phase, blocks = self._backward(wanted)
        memory = {block: self.device.fit(t) for block, t in zip((*blocks, *_GIVEN), (*kept, *gradients))}
        memory.update(self.fixed)
        phase.run(memory)
        return [memory.get(block) if asked else None for block, asked in zip(_GRADIENTS, wanted)]
