"""How training scales over ranks, in lattec and in PyTorch's DistributedDataParallel.

Each rank has one thread and 64 items of minivgg a step. Efficiency is the speed of N ranks over N times that of one
process. N processes that work apart, and exchange nothing, show how much of any loss is the machine's own.
It needs mpiexec and mpicc, NumPy, and for the peer PyTorch and torchvision.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ITEMS = 64


@dataclass
class Run:
    items_per_second: float
    communication_ms: float | None = None


@dataclass
class Job:
    name: str
    ranks: int
    measure: Callable[[argparse.Namespace, Path, int], Run]


def results(command: list[str], **environment: str) -> list[dict[str, float]]:
    """Runs a command that prints a JSON object on each line."""
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ | environment)
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stdout}{done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def write_data(folder: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    np.save(folder / "image.npy", random.standard_normal((rows, 3, 32, 32), dtype=np.float32))
    np.save(folder / "label.npy", random.integers(0, 10, rows))


def training(args: argparse.Namespace, data: Path, ranks: int, batch: int) -> list[str]:
    launcher = [*shlex.split(args.mpiexec), "-n", str(ranks)] if ranks > 1 else []
    return [
        *launcher, args.lattec, "train", str(HERE / "minivgg.yaml"), f"--data-dir={data}", f"--batch={batch}",
        f"--steps={args.steps}", f"--sync={args.sync}", "--threads=1", "--json",
    ]


def together(args: argparse.Namespace, data: Path, ranks: int) -> Run:
    [run] = results(training(args, data, ranks, ITEMS * ranks))
    return Run(run["items_per_second"], 1000 * run["communication_seconds"] / run["steps"] if ranks > 1 else None)


def apart(args: argparse.Namespace, data: Path, ranks: int) -> Run:
    return Run(sum(run["items_per_second"] for run in results(training(args, data, ranks, ITEMS), LATTE_MPI="off")))


def pytorch(args: argparse.Namespace, data: Path, ranks: int) -> Run:
    [run] = results([sys.executable, str(HERE / "ddp.py"), str(data), str(ranks), str(ITEMS), str(args.peer_steps)])
    return Run(run["items_per_second"])


def report(args: argparse.Namespace, data: Path, jobs: list[Job], repeats: int) -> None:
    """Prints the median run of each job, the first of which is one process. They take turns, so that drift favours none."""
    rounds = [[job.measure(args, data, job.ranks) for job in jobs] for _ in range(repeats)]
    single = statistics.median_low(runs[0].items_per_second for runs in rounds)
    for job, runs in zip(jobs, zip(*rounds, strict=True), strict=True):
        median = sorted(runs, key=lambda run: run.items_per_second)[(repeats - 1) // 2]
        speed, speeds = median.items_per_second, [run.items_per_second for run in runs]
        waiting = "" if median.communication_ms is None else f"{median.communication_ms:.1f}"
        print(
            f"| {job.name} | {job.ranks} | {speed:.0f} | {min(speeds):.0f}-{max(speeds):.0f} "
            f"| {1000 * ITEMS * job.ranks / speed:.1f} | {waiting} | {speed / job.ranks / single:.0%} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lattec", default="lattec", help="the program")
    parser.add_argument("--mpiexec", default="mpiexec", help="the launcher, with any flags")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 8])
    parser.add_argument("--sync", default="allreduce")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--peer-steps", type=int, default=10, help="PyTorch's steps; 0 leaves it out")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--peer-repeats", type=int, default=3)
    args = parser.parse_args()
    counts = sorted({1, *args.ranks})
    print("| | Ranks | Items/s | Range | Step, ms | Of which communication | Efficiency |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder)
        write_data(data, 2 * ITEMS * counts[-1])
        jobs = [Job("lattec", ranks, together) for ranks in counts] + [Job("lattec, apart", ranks, apart) for ranks in counts[1:]]
        report(args, data, jobs, args.repeats)
        if args.peer_steps:
            report(args, data, [Job("PyTorch", ranks, pytorch) for ranks in counts], args.peer_repeats)


if __name__ == "__main__":
    main()
