"""Times a package of `lattec build --torch` at the batch that it was built for, in milliseconds.

`lattec bench MODEL --mode train` times the same step in lattec: the mean square of the output, its gradients, and SGD.
"""

import argparse
import importlib
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch


def median_ms(work: Callable[[], object], cuda: bool, seconds: float) -> float:
    """On a card, calls are queued 20 at a time, as a training loop's are."""
    times: list[float] = []
    calls = 20 if cuda else 1
    for _ in range(3):
        work()
    while sum(times) * calls < seconds:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if cuda:
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls)
    return 1e3 * statistics.median(times)


def as_graph(work: Callable[[], object]) -> Callable[[], object]:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        work()
    return graph.replay


def measure(folder: Path, device: str, seconds: float) -> dict[str, float]:
    sys.path.insert(0, str(folder.resolve().parent))
    package, cuda = importlib.import_module(folder.resolve().name), device == "cuda"
    net = package.Net().to(device)
    inputs = [torch.randn(spec["shape"], device=device) for spec in package.NET["inputs"]]
    given = torch.randn(package.NET["outputs"][0]["shape"], device=device)
    params = list(net.parameters())
    solver = torch.optim.SGD(params, lr=1e-9)

    def module() -> None:
        torch.autograd.grad(net(*inputs), params, given)

    def step() -> None:
        solver.zero_grad()
        net(*inputs).square().mean().backward()
        solver.step()

    works: dict[str, Callable[[], object]] = {"forward and backward": module, "step": step}
    times = {name: median_ms(work, cuda, seconds) for name, work in works.items()}
    if cuda:
        times |= {f"{name} in a graph": median_ms(as_graph(work), cuda, seconds) for name, work in works.items()}
    return times


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seconds", type=float, default=1)
    args = parser.parse_args()
    for name, ms in measure(args.package, args.device, args.seconds).items():
        print(f"{name}: {ms:.4g}")
