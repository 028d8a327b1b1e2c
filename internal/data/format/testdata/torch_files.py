"""Writes the sample files of torch.save beside this file, and the tensors that they hold to torch.npz."""

import argparse
import collections
from pathlib import Path

import numpy as np
import torch

HERE = Path(__file__).parent


def main() -> None:
    base = torch.arange(24.0).reshape(2, 3, 4)
    tagged = base[0].clone()
    tagged.note = "a tensor with attributes"
    state = collections.OrderedDict(
        plain=base,
        tied=base,
        part=base[1, 1:],
        turned=base.permute(2, 0, 1),
        stepped=base[:, ::2, 1::2],
        repeated=base[0, 0].expand(2, 4),
        scalar=torch.tensor(7),
        empty=torch.zeros(0, 3),
        half=base.half()[1].T,
        brain=base.bfloat16(),
        double=base.double(),
        small=(base - 9).to(torch.int8),
        flags=base > 5,
        parameter=torch.nn.Parameter(base + 1),
        tagged=tagged,
    )
    np.savez_compressed(HERE / "torch.npz", **{name: t.detach().double().numpy() for name, t in state.items()})
    checkpoint = {
        "epoch": 3,
        "args": argparse.Namespace(rate=0.1),
        "best": np.float64(0.5),
        "seen": collections.Counter([1]),
        "optimizer": {"state": {0: {"step": torch.tensor(3.0)}}},
        "random": torch.ones(2),
        "state_dict": state,
    }
    torch.save(state, HERE / "plain.pth")
    torch.save(checkpoint, HERE / "checkpoint.pth", pickle_protocol=4)
    torch.save(checkpoint, HERE / "old.pth", _use_new_zipfile_serialization=False)
    torch.save(torch.nn.Linear(1, 1, bias=False).apply(lambda m: torch.nn.init.ones_(m.weight)), HERE / "module.pth")
    odd = {
        "sparse": base[0].to_sparse(),
        "complex": base.cfloat(),
        "negated": torch._neg_view(base),
        "wide": base.to(torch.uint16),
    }
    torch.save({"G": odd}, HERE / "odd.pth")


if __name__ == "__main__":
    main()
