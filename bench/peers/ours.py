"""lattec's side of a comparison: the net as it takes it, a check of its results, and its time."""

import argparse
import copy
import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from string import Template

import numpy as np
import numpy.typing as npt
import torch
from safetensors.numpy import load_file, save_file

LEARNING_RATE = 0.01

# Relative L2 error of the output, or of the worst parameter's gradient. Rounding flips ReLUs and pooling
# winners, and the GPU's products are TF32 on both sides, so these catch missing work; the tests catch the rest.
TOLERANCE = {("cpu", "infer"): 5e-4, ("cpu", "train"): 0.15, ("cuda", "infer"): 0.1, ("cuda", "train"): 0.4}
# A gradient below this share of the largest is rounding, as that of a bias before a normalisation is.
NEGLIGIBLE = 1e-3

TRAINING_NET = Template("""
neurons: neurons.py
inputs: $inputs
layers: $layers
  - {type: softmax_loss, from: [y, label]}
outputs: [y]
solver: {type: sgd, lr: $lr, momentum: 0.9, batch: $batch, steps: 1, shuffle: false}
data: {train: $files}
""")


def relative_error(got: npt.NDArray[np.float64], want: npt.NDArray[np.float64], least: float = 0) -> float:
    return float(np.linalg.norm(got - want) / max(float(np.linalg.norm(want)), least))


@dataclass
class Lattec:
    model: torch.nn.Module
    layers: str  # see Workload
    x: torch.Tensor
    labels: torch.Tensor
    mode: str
    onnx_file: Path  # in a folder that it may fill
    args: argparse.Namespace

    def file(self, name: str) -> Path:
        return self.onnx_file.with_name(name)

    def command(self, verb: str, *flags: object) -> dict[str, float]:
        net = self.file("net.yaml") if self.mode == "train" else self.onnx_file
        device = ["--backend", "cuda" if self.args.device == "cuda" else "c", "--threads", self.args.threads]
        weights = ["--weights", self.file("first.safetensors")] if self.layers else []
        words = [self.args.lattec, verb, net, "--json", *device, *weights, *flags]
        done = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{verb}: {done.stderr.strip()[-200:]}")
        result: dict[str, float] = json.loads(done.stdout)
        return result

    def write_net(self) -> None:
        data = {"x": self.x, "label": self.labels}
        layers = f"\n  - {{name: y, type: import, file: {self.onnx_file.name}, from: [x]}}"
        if self.layers:
            data |= {name: values.expand(len(self.x), *values.shape) for name, values in self.model.named_buffers()}
            layers = self.layers + "\n  - {name: y, type: dense, units: 10}"
            save_file(
                {name: w.numpy(force=True) for name, w in self.model.named_parameters()}, self.file("first.safetensors")
            )
        for name, values in data.items():
            np.save(self.file(f"{name}.npy"), values.numpy())
        inputs = {name: {"shape": v.shape[1:], "dtype": v.numpy().dtype.name} for name, v in data.items()}
        files = {name: f"{name}.npy" for name in data}
        text = TRAINING_NET.substitute(
            inputs=json.dumps(inputs), layers=layers, lr=LEARNING_RATE, batch=len(self.x), files=json.dumps(files)
        )
        self.file("net.yaml").write_text(text)
        shutil.copy(Path(__file__).with_name("neurons.py"), self.file("neurons.py"))

    def error(self) -> float:
        """Return how far the output, or the worst gradient, is from PyTorch's in float64."""
        device = self.args.device
        reference = copy.deepcopy(self.model).to(device).double().train(self.mode == "train")
        y = reference(self.x.to(device).double())
        if self.mode == "infer":
            self.command("run", "--input", f"x={self.file('x.npy')}", "-o", self.file("out"))
            return relative_error(np.load(self.file("out") / "y.npy"), y.numpy(force=True))
        self.command("train", "-o", self.file("trained.safetensors"))
        trained = load_file(self.file("trained.safetensors"))
        torch.nn.functional.cross_entropy(y, self.labels.to(device)).backward()
        least = NEGLIGIBLE * max(float(w.grad.norm()) for w in reference.parameters())
        errors = [
            relative_error((w.numpy(force=True) - trained[name]) / LEARNING_RATE, w.grad.numpy(force=True), least)
            for name, w in reference.named_parameters()
        ]
        return float(np.max(errors))

    def median_ms(self) -> float:
        self.write_net()
        if self.args.tune:
            self.command("tune", "--mode", self.mode, "--budget", self.args.tune)
        if not (error := self.error()) < TOLERANCE[self.args.device, self.mode]:
            raise RuntimeError(f"wrong result: relative error {error:.2g}")
        median = self.command("bench", "--mode", self.mode, "--time", f"{self.args.seconds}s")["median_ms"]
        if not (self.layers and any(True for _ in self.model.buffers())):
            return median
        # bench draws its own data, but the time of a graph's layer depends on its edges. This is a mean, with the feeding.
        steps = max(5, int(1e3 * self.args.seconds / median))
        trained = self.command("train", "--steps", steps, "--lr", 1e-9, "-o", self.file("trained.safetensors"))
        return 1e3 * trained["seconds"] / steps
