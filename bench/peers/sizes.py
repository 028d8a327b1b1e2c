"""Time models whose sizes vary, beside ONNX Runtime and beside lattec's own code for each fixed size.

    bench/peers/run sizes [--only traffic,encoder,resnet,decoder,detector] [--threads N] [--models DIR]

traffic  30 requests of mixed lengths to an encoder, with nothing declared: compilations and peak memory
encoder  the encoder, compiled once for the lengths 1..512
resnet   ResNet-18, compiled once for images of 32..512 by 32..512
decoder  100 tokens from a decoder with past_key_values, with nothing declared
detector torchvision's SSDLite, with its selection and suppression of boxes

Results are compared with ONNX Runtime's first. The timings take turns, and a ratio is the median of those of the rounds.
The Go side is in bench_sizes_test.go.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import sizes_models
from ours import relative_error

ROOT = Path(__file__).resolve().parents[2]
PROMPT, TOKENS = 12, 100  # as in bench_sizes_test.go
ROUNDS = 5


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch, self.models = args, scratch, (args.models or scratch).resolve()

    def lattec(self, *words: object) -> Any:
        command = [self.args.lattec, *words, "--json", "--threads", self.args.threads]
        return json.loads(subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout)

    def session(self, model: str) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.args.threads
        return onnxruntime.InferenceSession(str(self.models / f"{model}.onnx"), options)

    def go(self, benchmark: str, runs: int) -> dict[str, float]:
        """Return the metrics of a Go benchmark, which has a process to itself."""
        command = ["go", "test", "-run=^$", f"-bench=^Benchmark{benchmark}$", f"-benchtime={runs}x", "."]
        settings = os.environ | {"LATTE_BENCH_MODELS": str(self.models), "LATTE_NUM_THREADS": str(self.args.threads)}
        printed = subprocess.run(command, cwd=ROOT, env=settings, stdout=subprocess.PIPE, text=True, check=True).stdout
        return {unit: float(value) for value, unit in re.findall(r"\t\s*([\d.]+) (\S+)", printed)}

    def traffic(self) -> None:
        found = self.go("Traffic", 1)
        print(f"traffic: {found['compilations']:.0f} compilations, {found['peak-MB']:.0f} MB at the peak")

    def run(self, model: Path, feed: dict[str, Any]) -> None:
        """Leave the model's outputs in the scratch folder."""
        for name, values in feed.items():
            np.save(self.scratch / f"{name}.npy", values)
        self.lattec("run", model, *(f"--input={n}={self.scratch / n}.npy" for n in feed), "-o", self.scratch)

    def peer_ms(self, peer: Any, feed: dict[str, Any]) -> float:
        times: list[float] = []
        while len(times) < 5 or sum(times) < self.args.seconds:
            start = time.perf_counter()
            peer.run(None, feed)
            times.append(time.perf_counter() - start)
        time.sleep(0.1)  # Its threads spin for a while.
        return 1e3 * statistics.median(times)

    def ranged(self, model: str, ranges: str, feeds: list[dict[str, Any]]) -> None:
        file, bundle, peer = self.models / f"{model}.onnx", self.scratch / model, self.session(model)
        self.lattec("build", file, *(f"--shape={name}={ranges}" for name in feeds[0]), "-o", bundle)
        for feed in feeds:
            self.run(bundle, feed)
            if not relative_error(np.load(self.scratch / "y.npy"), peer.run(None, feed)[0]) < 1e-4:
                raise RuntimeError(f"{model}: wrong result")
            shape = "x".join(map(str, next(iter(feed.values())).shape))
            flags = [f"--time={self.args.seconds}s", *(f"--shape={name}={shape}" for name in feed)]
            rounds = [
                [*(self.lattec("bench", what, *flags)["median_ms"] for what in (file, bundle)), self.peer_ms(peer, feed)]
                for _ in range(ROUNDS)
            ]
            fixed, ranged, theirs = np.transpose(rounds)
            print(
                f"{model} {shape}: {np.median(ranged):.2f} ms, {np.median(ranged / fixed):.2f} times its fixed build's"
                f" and {np.median(ranged / theirs):.2f} times ONNX Runtime's",
                flush=True,
            )

    def encoder(self) -> None:
        ids = [np.random.default_rng(0).integers(30000, size=(1, length)) for length in (7, 37, 128, 300)]
        self.ranged("encoder", "1x1..512", [{"input_ids": x, "attention_mask": np.ones_like(x)} for x in ids])

    def resnet(self) -> None:
        sizes, random = ((96, 96), (224, 224), (250, 333), (480, 512)), np.random.default_rng(0)
        feeds = [{"x": random.standard_normal((1, 3, *size), np.float32)} for size in sizes]
        self.ranged("resnet", "1x3x32..512x32..512", feeds)

    def decoder(self) -> None:
        peer, times = self.session("decoder"), []
        names = [port.name for port in peer.get_inputs() if port.name.startswith("past")]
        for _ in range(4):
            ids, total, start = np.arange(PROMPT)[None], 0, time.perf_counter()
            past = [np.zeros((1, sizes_models.HEADS, 0, sizes_models.HEAD_SIZE), np.float32)] * len(names)
            for end in range(PROMPT, PROMPT + TOKENS):
                feed = {
                    "input_ids": ids,
                    "attention_mask": np.ones((1, end), np.int64),
                    "position_ids": np.arange(end - ids.shape[1], end)[None],
                }
                logits, *past = peer.run(None, feed | dict(zip(names, past)))
                ids = logits[:, -1:].argmax(-1)
                total += ids.item()
            times.append(time.perf_counter() - start)
        found, theirs = self.go("Decoder", 3), 1e3 * statistics.mean(times[1:])
        if found["token-sum"] != total:
            raise RuntimeError("decoder: other tokens than ONNX Runtime's")
        ours = found["ns/op"] / 1e6
        print(
            f"decoder: {found['compilations']:.0f} compilations, then {ours:.0f} ms for {TOKENS} tokens,"
            f" {ours / theirs:.2f} times ONNX Runtime's {theirs:.0f}"
        )

    def detector(self) -> None:
        feed = {"x": np.random.default_rng(0).random((1, 3, 320, 320), np.float32)}
        self.run(self.models / "detector.onnx", feed)
        boxes, scores, labels = self.session("detector").run(None, feed)
        ours = {name: np.load(self.scratch / f"{name}.npy") for name in ("boxes", "scores", "labels")}
        same = np.array_equal(ours["labels"], labels) and np.allclose(ours["scores"], scores, atol=1e-5)
        if not same or len(boxes) == 0 or not np.allclose(ours["boxes"], boxes, atol=1e-2):
            raise RuntimeError("detector: other boxes than ONNX Runtime's")
        print(f"detector: ONNX Runtime's {len(boxes)} boxes, within {abs(ours['boxes'] - boxes).max():.1g} of a pixel")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lattec", required=True)
    parser.add_argument("--only", default="traffic,encoder,resnet,decoder,detector")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=0.3, help="for each timing")
    parser.add_argument("--models", type=Path, help="a folder that keeps the exported models")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args, Path(scratch))
        bench.models.mkdir(exist_ok=True)
        sizes_models.write(bench.models)
        for row in (bench.traffic, bench.encoder, bench.resnet, bench.decoder, bench.detector):
            if row.__name__ in args.only.split(","):
                row()


if __name__ == "__main__":
    main()
