"""Time lattec beside PyTorch and ONNX Runtime on the same networks, in one run.

    bench/peers/run [--device cpu|cuda] [--only lenet,train] [--compile] [--tune 60s] [--markdown FILE] [--svg FILE]

Each row gives median milliseconds a step and the speed-up over the fastest peer.
A training step is forward, cross-entropy, backward and SGD with momentum. lattec's
output or gradient is compared with PyTorch's in float64 first; a wrong one gets no time.
Without --lattec only the peers run. The last line gives the geometric mean speed-up of
inference, of training and of the custom layer, and the worst row.
"""

import argparse
import copy
import json
import platform
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from string import Template

import numpy as np
import numpy.typing as npt
import torch
from report import Row, chart, markdown, summary
from safetensors.numpy import load_file
from workloads import CASES, WORKLOADS

Step = Callable[[], object]
LEARNING_RATE = 0.01

# Relative L2 error of the output, or of the worst parameter's gradient. Rounding flips ReLUs and pooling
# winners, and the GPU's products are TF32 on both sides, so these catch missing work; the tests catch the rest.
TOLERANCE = {("cpu", "infer"): 5e-4, ("cpu", "train"): 0.15, ("cuda", "infer"): 0.1, ("cuda", "train"): 0.4}

TRAINING_NET = Template("""
inputs:
  x: $shape
  label: {shape: [], dtype: int64}
layers:
  - {name: y, type: import, file: $file, from: [x]}
  - {type: softmax_loss, from: [y, label]}
outputs: [y]
solver: {type: sgd, lr: $lr, momentum: 0.9, batch: $batch, steps: 1, shuffle: false}
data:
  train: {x: x.npy, label: label.npy}
""")


def median_ms(step: Step, device: str, seconds: float) -> float:
    def once() -> float:
        start = time.perf_counter()
        step()
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    for _ in range(4):
        once()
    times: list[float] = []
    while len(times) < 5 or sum(times) < seconds:
        times.append(once())
    return statistics.median(times) * 1e3


def torch_step(model: torch.nn.Module, x: torch.Tensor, labels: torch.Tensor, mode: str, compiled: bool) -> Step:
    model.train(mode == "train")
    forward = torch.compile(model, dynamic=False) if compiled else model
    if mode == "infer":
        infer: Step = torch.no_grad()(lambda: forward(x))
        return infer
    # The rate is too low to reach denormal gradients.
    solver = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, fused=True)

    def step() -> None:
        solver.zero_grad()
        torch.nn.functional.cross_entropy(forward(x), labels).backward()
        solver.step()

    return step


def as_cuda_graph(step: Step) -> Step:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        step()
    graph.keeps_alive = step  # the graph holds raw pointers into the step's tensors
    replay: Step = graph.replay
    return replay


def peers(
    model: torch.nn.Module, x: torch.Tensor, labels: torch.Tensor, mode: str, onnx_file: Path, args: argparse.Namespace
) -> Iterator[tuple[str, Step]]:
    """Yield each peer's step. A name comes twice where both memory layouts are tried."""
    x, labels = x.to(args.device), labels.to(args.device)
    has_conv = any(isinstance(m, torch.nn.Conv2d) for m in model.modules())

    def torch_peer(channels_last: bool, compiled: bool) -> Step:
        own, data = copy.deepcopy(model).to(args.device), x
        if channels_last:
            own, data = own.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
        return torch_step(own, data, labels, mode, compiled)

    for channels_last in {False, has_conv}:
        yield "torch", torch_peer(channels_last, False)
        if args.device == "cuda":
            yield "torch+graph", as_cuda_graph(torch_peer(channels_last, False))
    if args.compile:
        torch.compiler.reset()
        torch._inductor.config.freezing = mode == "infer"
        step = torch_peer(has_conv, True)
        yield "torch.compile", as_cuda_graph(step) if args.device == "cuda" else step
    if args.device == "cpu" and mode == "infer":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = args.threads
        session = onnxruntime.InferenceSession(str(onnx_file), options, providers=["CPUExecutionProvider"])
        feed = {"x": x.numpy()}
        yield "onnxruntime", lambda: session.run(None, feed)


def export(model: torch.nn.Module, x: torch.Tensor, mode: str, path: Path) -> None:
    """Write ONNX. For training, batch normalisation stays a node with training_mode=1."""
    training = torch.onnx.TrainingMode.TRAINING if mode == "train" else torch.onnx.TrainingMode.EVAL
    torch.onnx.export(
        copy.deepcopy(model),
        (x,),
        str(path),
        input_names=["x"],
        output_names=["y"],
        opset_version=17,
        training=training,
        do_constant_folding=mode == "infer",
        dynamo=False,
    )


def relative_error(got: npt.NDArray[np.float64], want: npt.NDArray[np.float64]) -> float:
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def time_lattec(
    model: torch.nn.Module, x: torch.Tensor, labels: torch.Tensor, mode: str, onnx_file: Path, args: argparse.Namespace
) -> float:
    folder = onnx_file.parent
    net = folder / "net.yaml" if mode == "train" else onnx_file

    def lattec(verb: str, *flags: str) -> str:
        backend = "cuda" if args.device == "cuda" else "c"
        command = [args.lattec, verb, str(net), "--backend", backend, "--threads", str(args.threads), *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{verb}: {done.stderr.strip()[-200:]}")
        return done.stdout

    np.save(folder / "x.npy", x.numpy())
    np.save(folder / "label.npy", labels.numpy())
    text = TRAINING_NET.substitute(shape=list(x.shape[1:]), file=onnx_file.name, lr=LEARNING_RATE, batch=len(x))
    (folder / "net.yaml").write_text(text)
    if args.tune:
        lattec("tune", "--mode", mode, "--budget", args.tune)

    reference = copy.deepcopy(model).to(args.device).double().train(mode == "train")
    y = reference(x.to(args.device).double())
    if mode == "infer":
        lattec("run", "--input", f"x={folder / 'x.npy'}", "-o", str(folder / "out"))
        errors = [relative_error(np.load(folder / "out" / "y.npy"), y.numpy(force=True))]
    else:
        lattec("train", "-o", str(folder / "trained.safetensors"))
        trained = load_file(folder / "trained.safetensors")
        torch.nn.functional.cross_entropy(y, labels.to(args.device)).backward()
        errors = [
            relative_error((w.numpy(force=True) - trained[name]) / LEARNING_RATE, w.grad.numpy(force=True))
            for name, w in reference.named_parameters()
        ]
    if not np.max(errors) < TOLERANCE[args.device, mode]:
        raise RuntimeError(f"wrong result: relative error {np.max(errors):.2g}")
    return float(json.loads(lattec("bench", "--mode", mode, "--json"))["median_ms"])


def measure(name: str, mode: str, batch: int, args: argparse.Namespace) -> Row:
    torch.manual_seed(0)
    workload = WORKLOADS[name]
    model = workload.build()
    x, labels = torch.randn(batch, *workload.item_shape), torch.randint(workload.classes, (batch,))
    with torch.no_grad():
        for _ in range(20 if mode == "infer" and batch == 1 else 0):  # settle the running statistics
            model(torch.randn(2, *workload.item_shape))
    with tempfile.TemporaryDirectory() as folder:
        onnx_file = Path(folder) / f"{name}.onnx"
        if args.lattec or args.device == "cpu":
            export(model, x, mode, onnx_file)
        times: dict[str, float] = {}
        for peer, step in peers(model, x, labels, mode, onnx_file, args):
            times[peer] = min(median_ms(step, args.device, args.seconds), times.get(peer, float("inf")))
            del step
        row = Row(name, mode, batch, times)
        if args.lattec:
            try:
                row.lattec = time_lattec(model, x, labels, mode, onnx_file, args)
            except (RuntimeError, OSError, KeyError) as failure:
                row.failure = str(failure)
    print(row, flush=True)
    return row


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())


def setting(args: argparse.Namespace) -> str:
    """Say what the figures were measured on."""
    parts = [f"PyTorch {torch.__version__}", f"tuned for {args.tune}" if args.tune else "no tuning run"]
    if args.device == "cuda":
        return ", ".join([torch.cuda.get_device_name(), *parts])
    import onnxruntime

    return ", ".join([processor(), f"{args.threads} threads", f"ONNX Runtime {onnxruntime.__version__}", *parts])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lattec", help="the lattec binary")
    parser.add_argument("--device", choices=CASES, default="cpu")
    parser.add_argument("--only", default="", help="workloads and modes, comma-separated")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile (slow to start)")
    parser.add_argument("--tune", metavar="BUDGET", help="run lattec tune first, such as 60s")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.0, help="time spent on each peer")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write the figures as a table")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="also draw the speed-ups as a chart")
    args = parser.parse_args()

    warnings.simplefilter("ignore")
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True
    if args.device == "cuda":
        torch.set_float32_matmul_precision("high")

    chosen = set(filter(None, args.only.split(",")))
    modes = chosen & {"infer", "train"}
    names = chosen - modes
    if unknown := names - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    rows = [
        measure(name, mode, batch, args)
        for name, mode, batch in CASES[args.device]
        if (not names or name in names) and (not modes or mode in modes)
    ]
    if args.lattec:
        print(json.dumps(summary(rows)))
    for path, render in ((args.markdown, markdown), (args.svg, chart)):
        if path:
            path.write_text(render(rows, setting(args)))
    return 1 if any(row.failure for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
