"""PyTorch's side of scaling.py: ddp.py DATA RANKS ITEMS STEPS prints the speed of DistributedDataParallel over Gloo."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torch.distributed
import torch.multiprocessing

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "peers"))
from workloads import minivgg  # type: ignore[import-not-found,unused-ignore]

WARM_UP = 3


def train(rank: int, ranks: int, data: Path, items: int, steps: int, meeting: Path) -> None:
    torch.set_num_threads(1)
    rows = slice(rank * items, (rank + 1) * items)
    # Channels last is the layout that PyTorch's convolutions prefer on a CPU.
    images = torch.from_numpy(np.load(data / "image.npy")[rows]).contiguous(memory_format=torch.channels_last)
    labels = torch.from_numpy(np.load(data / "label.npy")[rows])
    model = minivgg().to(memory_format=torch.channels_last)
    if ranks > 1:
        torch.distributed.init_process_group("gloo", init_method=meeting.as_uri(), rank=rank, world_size=ranks)
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def run(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        return time.perf_counter() - start

    run(WARM_UP)
    seconds = run(steps)
    if rank == 0:
        print(json.dumps({"items_per_second": ranks * items * steps / seconds}), flush=True)
    if ranks > 1:
        torch.distributed.destroy_process_group()


def main() -> None:
    data, (ranks, items, steps) = Path(sys.argv[1]), map(int, sys.argv[2:5])
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        arguments = (ranks, data, items, steps, Path(folder) / "meeting")
        torch.multiprocessing.start_processes(train, arguments, nprocs=ranks, start_method="fork")


if __name__ == "__main__":
    main()
