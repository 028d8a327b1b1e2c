"""How training scales over ranks, in lattec and in PyTorch's DistributedDataParallel.

Each rank has one thread and 64 items of minivgg a step. Efficiency is the speed of N ranks over N times that of one
process, which exchanges nothing. It needs mpiexec and mpicc, NumPy, and for the peer PyTorch and torchvision.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ITEMS = 64


def result(command: list[str]) -> dict[str, float]:
    """Runs a command that prints one JSON object."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stdout}{done.stderr}")
    parsed: dict[str, float] = json.loads(done.stdout)
    return parsed


def write_data(folder: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    np.save(folder / "image.npy", random.standard_normal((rows, 3, 32, 32), dtype=np.float32))
    np.save(folder / "label.npy", random.integers(0, 10, rows))


def lattec(args: argparse.Namespace, data: Path, ranks: int) -> dict[str, float]:
    launcher = [*shlex.split(args.mpiexec), "-n", str(ranks)] if ranks > 1 else []
    return result([
        *launcher, args.lattec, "train", str(HERE / "minivgg.yaml"), f"--data-dir={data}", f"--batch={ITEMS * ranks}",
        f"--steps={args.steps}", f"--sync={args.sync}", "--threads=1", "--json",
    ])


def pytorch(args: argparse.Namespace, data: Path, ranks: int) -> dict[str, float]:
    return result([sys.executable, str(HERE / "ddp.py"), str(data), str(ranks), str(ITEMS), str(args.peer_steps)])


def report(name: str, counts: list[int], repeats: int, measure: Callable[[int], dict[str, float]]) -> None:
    """Prints the median run of each count. The counts take turns, so that drift favours none."""
    rounds = [[measure(ranks) for ranks in counts] for _ in range(repeats)]
    single = statistics.median_low(runs[0]["items_per_second"] for runs in rounds)
    for i, ranks in enumerate(counts):
        runs = sorted((runs[i] for runs in rounds), key=lambda run: run["items_per_second"])
        run = runs[(repeats - 1) // 2]
        speed = run["items_per_second"]
        spread = f"{runs[0]['items_per_second']:.0f}-{runs[-1]['items_per_second']:.0f}"
        waiting = ""
        if "communication_seconds" in run:
            waiting = f"{1000 * run['communication_seconds'] / run['steps']:.1f}"
        step = 1000 * ITEMS * ranks / speed
        print(f"| {name} | {ranks} | {speed:.0f} | {spread} | {step:.1f} | {waiting} | {speed / ranks / single:.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lattec", default="lattec", help="the program")
    parser.add_argument("--mpiexec", default="mpiexec", help="the launcher, with any flags")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 8])
    parser.add_argument("--sync", default="allreduce")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--peer-steps", type=int, default=20, help="PyTorch's steps; 0 leaves it out")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-repeats", type=int, default=3)
    args = parser.parse_args()
    counts = sorted({1, *args.ranks})
    print("| | Ranks | Items/s | Range | Step, ms | Of which communication | Efficiency |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder)
        write_data(data, 2 * ITEMS * counts[-1])
        report("lattec", counts, args.repeats, lambda ranks: lattec(args, data, ranks))
        if args.peer_steps:
            report("PyTorch", counts, args.peer_repeats, lambda ranks: pytorch(args, data, ranks))


if __name__ == "__main__":
    main()
