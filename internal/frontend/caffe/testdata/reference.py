"""Record what Caffe 1.0 computes from each solver in this folder. Run it here, with pycaffe.

For NAME.prototxt it writes the weights before and after three steps on one batch, as NAME.0.caffemodel
and NAME.3.caffemodel, and in NAME.json that batch with the outputs of the trained test net.
"""

import json
from pathlib import Path
from typing import Any

import caffe  # type: ignore[import-not-found, unused-ignore]
import numpy as np  # type: ignore[import-not-found, unused-ignore]

STEPS = 3
CLASSES = {"label": 3, "similar": 2}


def stored(values: Any) -> Any:
    return {"shape": list(values.shape), "values": [float(f"{v:.9g}") for v in values.flat]}


def record(path: Path) -> None:
    random = np.random.RandomState(1)
    solver = caffe.get_solver(str(path))
    trained, tested = solver.net, solver.test_nets[0]
    for name, blobs in trained.params.items():
        low = 0.5 if trained.layer_dict[name].type == "BatchNorm" else -1
        for blob in blobs:
            blob.data[...] = random.uniform(low, 1, blob.data.shape)
    for name in trained.inputs:
        shape = trained.blobs[name].data.shape
        if name in CLASSES:
            values = random.permutation(np.arange(np.prod(shape)) % CLASSES[name]).reshape(shape)
        else:
            values = random.uniform(-2, 2, shape).round(2)
        trained.blobs[name].data[...] = tested.blobs[name].data[...] = values
    trained.save(f"{path.stem}.0.caffemodel")
    solver.step(STEPS)
    trained.save(f"{path.stem}.{STEPS}.caffemodel")
    tested.share_with(trained)
    outputs = {name: stored(values) for name, values in tested.forward().items() if values.ndim > 0}
    inputs = {name: stored(tested.blobs[name].data) for name in tested.inputs}
    path.with_suffix(".json").write_text(json.dumps({"inputs": inputs, "outputs": outputs}, sort_keys=True) + "\n")


if __name__ == "__main__":
    for stem in ("vision", "siamese", "segments"):
        record(Path(f"{stem}.prototxt"))
