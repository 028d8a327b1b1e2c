"""The package's files, which lattec has written."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

import torch

FOLDER = Path(__file__).resolve().parent
_FILES = json.loads((FOLDER / "manifest.json").read_bytes())["bundle"]["files"]


def read(name: str) -> bytes:
    """Return a file's content, which is checked because code that was cut short could crash the process."""
    content = (FOLDER / name).read_bytes()
    if hashlib.sha256(content).hexdigest() != _FILES[name]["sha256"]:
        raise RuntimeError(f"{FOLDER / name} is damaged, or has been built again since it was imported")
    return content


NET = json.loads(read("net.json"))
_WEIGHTS = memoryview(read("weights.safetensors"))
_START = 8 + int.from_bytes(_WEIGHTS[:8], "little")
_HEADER = json.loads(bytes(_WEIGHTS[8:_START]))
_DTYPES = {
    "F32": torch.float32, "F64": torch.float64, "I32": torch.int32, "I64": torch.int64, "U8": torch.uint8,
    "BOOL": torch.bool,
}


def dtype_of(spec: dict[str, Any]) -> torch.dtype:
    return getattr(torch, spec["dtype"])


def stored(name: str) -> torch.Tensor:
    """Return a copy of a parameter's first values, or of a constant."""
    entry = _HEADER[name]
    first, end = entry["data_offsets"]
    value = torch.empty(entry["shape"], dtype=_DTYPES[entry["dtype"]])
    if end > first:
        content = torch.frombuffer(bytearray(_WEIGHTS[_START + first : _START + end]), dtype=value.dtype)
        value.copy_(content.view(value.shape))
    return value
