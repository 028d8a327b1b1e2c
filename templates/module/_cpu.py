"""Runs launches on the CPU, in one native call, on PyTorch's own threads."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import platform
import threading
import weakref
from collections.abc import Callable
from ctypes import POINTER, Structure, c_int, c_long, c_void_p
from typing import Any

import torch

from ._files import FOLDER, NET, read
from ._plan import Memory, Selection

_ARCH = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())
_LINE = 128  # No two threads' memory shares a pair of cache lines.
_LARGE = 1 << 20  # malloc keeps smaller blocks by itself.


# These mirror the structures of source/pool.h.
class _Launch(Structure):
    _fields_ = (("kernel", c_void_p), ("args", POINTER(c_int)), ("arg_count", c_long), ("pacing", c_long * 6))


class _Job(Structure):
    _fields_ = (
        ("launches", POINTER(_Launch)), ("buffers", POINTER(c_long)), ("scratch", c_void_p), ("stride", c_long),
        ("first", c_long), ("end", c_long), ("threads", c_long), ("crowded", c_long), ("times", c_void_p),
    )


def _padded(size: int) -> int:
    return -(-size // _LINE) * _LINE


def _find_openmp() -> Any:
    """Return the functions of the OpenMP runtime that PyTorch is linked with, or None."""
    try:
        library = ctypes.CDLL(torch._C.__file__)
        return (c_void_p * 2)(*(ctypes.cast(library[f], c_void_p) for f in ("GOMP_parallel", "omp_get_thread_num")))
    except (OSError, AttributeError):
        return None


def _map(size: int) -> mmap.mmap:
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


class CPU:
    def __init__(self, targets: list[dict[str, Any]]) -> None:
        self.device, self.openmp, self.own = torch.device("cpu"), _find_openmp(), threading.local()
        self.cores = len(os.sched_getaffinity(0))
        self.spare: dict[int, list[mmap.mmap]] = {}
        for self.target in targets:
            if self.target["arch"] == _ARCH:
                read(self.target["library"])
                self.library = ctypes.CDLL(str(FOLDER / self.target["library"]))
                self.library.latte_run.restype = None
                if self.library.latte_supported():
                    return
        names = ", ".join(target["name"] for target in targets)
        raise RuntimeError(f"{NET['name']} was built for {names}, which this CPU cannot run: build it with --target")

    def allocate(self, size: int) -> torch.Tensor:
        """Use a large block again once PyTorch lets go of it: fresh pages can cost as much as the kernels."""
        if size < _LARGE:
            return torch.empty(size, dtype=torch.uint8, device=self.device)
        spare = self.spare.setdefault(size, [])
        try:
            pages = spare.pop()
        except IndexError:
            pages = _map(size)
        lent = memoryview(pages)
        weakref.finalize(lent, spare.append, pages)
        return torch.frombuffer(lent, dtype=torch.uint8)

    def fit(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if tensor.is_contiguous() and not tensor.is_neg() else tensor.contiguous().resolve_neg()

    def finish(self) -> None:
        pass

    def may_wait(self) -> bool:
        return True

    def _temporaries(self, size: int) -> int:
        """Return the address of memory that the calling thread keeps."""
        if getattr(self.own, "size", -1) < size:
            self.own.block = torch.frombuffer(_map(max(size, 1)), dtype=torch.uint8)
            self.own.start, self.own.size = self.own.block.data_ptr(), size
        return self.own.start

    def load(self, selection: Selection) -> Callable[[Memory], None]:
        plan = selection.plan
        launches = (_Launch * len(plan["launches"]))()
        for n in range(selection.first, selection.end):
            launch = plan["launches"][n]
            args, (tasks, *pacing) = launch["args"], launch["pacing"]
            kernel = ctypes.cast(self.library[launch["symbol"]], c_void_p)
            tasks = tasks if n in selection.launches else 0
            launches[n] = _Launch(kernel, (c_int * len(args))(*args), len(args), (tasks, *pacing))
        work, local = _padded(plan["bytes"]["work"]), _padded(plan["bytes"]["local"])
        stride = local + _padded(plan["bytes"]["scratch"])
        table = c_long * (2 * len(plan["buffers"]))

        def run(memory: Memory) -> None:
            threads = torch.get_num_threads()
            start, buffers = self._temporaries(work + threads * stride), table()
            for n, block, offset in selection.buffers:
                if block == "local":
                    buffers[2 * n], buffers[2 * n + 1] = start + work + offset, stride
                else:
                    buffers[2 * n] = (start if block == "work" else memory[block].data_ptr()) + offset
            job = _Job(launches, buffers, start + work + local, stride, selection.first, selection.end, threads)
            job.crowded = threads > self.cores
            self.library.latte_run(ctypes.byref(job), self.openmp)

        return run
