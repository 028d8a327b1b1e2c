"""Queues launches on PyTorch's current CUDA stream, through the driver."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator
from ctypes import byref, c_char_p, c_int, c_int64, c_uint64, c_void_p
from typing import Any

import torch

from ._files import NET, read
from ._plan import Memory, Selection

_ALIGN = 64  # of every buffer that a kernel takes
_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8  # a CUfunction_attribute


def _load_driver() -> Any:
    return ctypes.CDLL("libcuda.so.1")


def _in_order(selection: Selection) -> Iterator[tuple[int, int]]:
    """Yield each launch with its step, with the loops written out."""
    first = selection.first
    while first < selection.end:
        _, _, length, count, reverse, _ = selection.plan["launches"][first]["pacing"]
        steps = range(count if length else 1)
        end = first + max(length, 1)
        for step in reversed(steps) if reverse else steps:
            yield from ((n, step) for n in range(first, end) if n in selection.launches)
        first = end


class Card:
    def __init__(self, device: torch.device, targets: list[dict[str, Any]]) -> None:
        name = "sm_{}{}".format(*torch.cuda.get_device_capability(device))
        suited = [target for target in targets if target["name"] == name]
        if not suited:
            names = ", ".join(target["name"] for target in targets)
            raise RuntimeError(f"{NET['name']} was built for {names}, but {device} is {name}: build it on that card")
        self.device, self.target, self.driver = device, suited[0], _load_driver()
        self.functions: dict[str, tuple[c_void_p, bytes]] = {}
        # PyTorch works in the primary context, but a thread of its autograd may not have made that current yet.
        card, self.context = c_int(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(card), device.index or 0)
        self._call("cuDevicePrimaryCtxRetain", byref(self.context), card)

    def _call(self, function: str, *args: Any) -> None:
        if status := getattr(self.driver, function)(*args):
            raise self._error(function, status)

    def _error(self, what: str, status: int) -> RuntimeError:
        text = c_char_p()
        self.driver.cuGetErrorString(status, byref(text))
        return RuntimeError(f"{NET['name']}: {what}: {(text.value or b'').decode()} (CUDA error {status})")

    def __enter__(self) -> None:
        self._call("cuCtxPushCurrent_v2", self.context)

    def __exit__(self, *_: object) -> None:
        self._call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def allocate(self, size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device=self.device)

    def fit(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_contiguous() and not tensor.is_neg() and tensor.data_ptr() % _ALIGN == 0:
            return tensor
        return tensor.clone(memory_format=torch.contiguous_format)

    def finish(self) -> None:
        torch.cuda.current_stream(self.device).synchronize()

    def may_wait(self) -> bool:
        return not torch.cuda.is_current_stream_capturing()

    def _function(self, launch: dict[str, Any]) -> c_void_p:
        symbol = launch["symbol"]
        if symbol not in self.functions:
            image, module, function = read(f"cuda/{self.target['name']}/{symbol}.cubin"), c_void_p(), c_void_p()
            with self:
                self._call("cuModuleLoadData", byref(module), image)
                self._call("cuModuleGetFunction", byref(function), module, symbol.encode())
                if launch["scratch"]:
                    self._call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED_SIZE_BYTES, launch["scratch"])
            self.functions.setdefault(symbol, (function, image))  # The driver may read the image later.
        return self.functions[symbol][0]

    def load(self, selection: Selection) -> Callable[[Memory], None]:
        """The driver takes the address of each argument, and copies its value as it queues the launch.

        So all launches point into one table of the buffers' addresses, and a run need fill in nothing else.
        """
        plan, lock = selection.plan, threading.Lock()
        table, size = (c_uint64 * len(plan["buffers"]))(), ctypes.sizeof(c_uint64)
        steps: dict[int, c_int64] = {}
        calls = []
        for n, step in _in_order(selection):
            launch = plan["launches"][n]
            if tasks := launch["pacing"][0]:
                places = [ctypes.addressof(table) + size * arg for arg in launch["args"]]
                places.append(ctypes.addressof(steps.setdefault(step, c_int64(step))))
                shape = (self._function(launch), tasks, 1, 1, launch["threads"], 1, 1, launch["scratch"])
                calls.append((shape, (c_void_p * len(places))(*places), steps[step], launch["symbol"]))
        used = {block for _, block, _ in selection.buffers}
        temporaries: list[tuple[str, int]] = [(block, plan["bytes"][block]) for block in used & {"work", "local"}]
        queue = self.driver.cuLaunchKernel

        def run(memory: Memory) -> None:
            # PyTorch hands freed memory only to later work on the same stream, so these may go before the kernels end.
            own = {block: self.allocate(count) for block, count in temporaries}
            starts = {block: (own if block in own else memory)[block].data_ptr() for block in used}
            stream = c_void_p(torch.cuda.current_stream(self.device).cuda_stream)
            with lock, self:
                for n, block, offset in selection.buffers:
                    table[n] = starts[block] + offset
                for shape, args, _, symbol in calls:
                    if status := queue(*shape, stream, args, None):
                        raise self._error(f"launching {symbol}", status)

        return run
