"""Runs neurons in Python itself: reads items as JSON, and prints each class's values."""

import itertools
import json
import math
import runpy
import sys
from typing import Any


class Field(list[Any]):
    """A nested list with a shape, which a tuple can subscript."""

    def __init__(self, values: list[Any]) -> None:
        super().__init__(Field(v) if isinstance(v, list) else v for v in values)
        self.shape: tuple[int, ...] = (len(self), *getattr(self[0], "shape", ()))

    def __getitem__(self, at: Any) -> Any:
        if not isinstance(at, tuple):
            return super().__getitem__(at)
        return self[at[0]][at[1:]] if len(at) > 1 else self[at[0]]


class Neuron:
    """The base of the classes under test."""


def value(kind: Any, item: dict[str, Any], o: int) -> float:
    neuron = kind()
    vars(neuron).update({name: Field(values) for name, values in item.items()}, o=o, own=item["x"][o], value=0.0)
    neuron.forward()
    return float(neuron.value)


def main() -> None:
    names: dict[str, Any] = {name: f for name, f in vars(math).items() if not name.startswith("_") and name != "pow"}
    names.update(
        Neuron=Neuron,
        sigmoid=lambda x: 1 / (1 + math.exp(-x)),
        indices=lambda field: itertools.product(*map(range, field.shape)),
    )
    items = json.load(sys.stdin)
    module = runpy.run_path(sys.argv[1], names)
    kinds = {name: k for name, k in module.items() if isinstance(k, type) and hasattr(k, "forward")}
    json.dump({name: [value(k, item, o) for item in items for o in range(5)] for name, k in kinds.items()}, sys.stdout)


main()
