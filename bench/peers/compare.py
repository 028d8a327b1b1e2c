"""Time lattec beside PyTorch, ONNX Runtime and OpenVINO on the same networks, in one run.

    bench/peers/run [--device cpu|cuda] [--only lenet,train] [--sweep COUNT] [--compile] [--tune 60s] [--markdown FILE]

The rows are whole nets, layers that users write themselves, and a sweep of seeded random layers.
Each gives median milliseconds a step and the speed-up over the fastest peer.
A training step is forward, cross-entropy, backward and SGD with momentum. lattec's
output or gradient is compared with PyTorch's in float64 first; a wrong one gets no time.
Without --lattec only the peers run. The last line gives the geometric mean speed-up of inference,
training, custom layers and the sweep, the worst row, and how many rows are slower than a peer.
"""

import argparse
import copy
import json
import platform
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import custom
import sweep
import torch
import workloads
from ours import Lattec
from report import Journal, Row, chart, markdown, summary
from workloads import Workload

Step = Callable[[], object]
MODES = ("infer", "train")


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


def has(model: torch.nn.Module, kind: type) -> bool:
    return any(isinstance(module, kind) for module in model.modules())


def peers(
    model: torch.nn.Module, x: torch.Tensor, labels: torch.Tensor, mode: str, onnx_file: Path, args: argparse.Namespace
) -> Iterator[tuple[str, Step]]:
    """Yield each peer's step. A name comes twice where both memory layouts are tried."""
    x, labels = x.to(args.device), labels.to(args.device)
    has_conv = has(model, torch.nn.Conv2d)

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
        for name, load in (("onnxruntime", onnxruntime_step), ("openvino", openvino_step)):
            try:
                step = load(onnx_file, x, args.threads)
                step()
            except Exception as refusal:  # noqa: BLE001 (ONNX Runtime's errors have no narrower base)
                print(f"{name} cannot run this: {str(refusal).strip()[-200:]}", file=sys.stderr)
            else:
                yield name, step


def onnxruntime_step(onnx_file: Path, x: torch.Tensor, threads: int) -> Step:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(onnx_file), options, providers=["CPUExecutionProvider"])
    feed = {"x": x.numpy()}
    return lambda: session.run(None, feed)


def openvino_step(onnx_file: Path, x: torch.Tensor, threads: int) -> Step:
    import openvino
    from openvino.properties import hint, inference_num_threads

    # Left to itself it computes in bfloat16 where the processor can.
    config = {
        inference_num_threads: threads,
        hint.performance_mode: hint.PerformanceMode.LATENCY,
        hint.inference_precision: openvino.Type.f32,
    }
    request = openvino.compile_model(onnx_file, "CPU", config).create_infer_request()
    feed = [x.numpy()]
    return lambda: request.infer(feed, share_inputs=True, share_outputs=True)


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


def measure(name: str, workload: Workload, mode: str, batch: int, args: argparse.Namespace) -> Row:
    torch.manual_seed(0)
    model = workload.build()
    x, labels = torch.randn(batch, *workload.item_shape), torch.randint(workload.classes, (batch,))
    with torch.no_grad():
        for _ in range(20 if mode == "infer" and has(model, torch.nn.BatchNorm2d) else 0):
            model(torch.randn(2, *workload.item_shape))  # settle the running statistics
    with tempfile.TemporaryDirectory() as folder:
        onnx_file = Path(folder) / "model.onnx"
        if not workload.layers and (args.lattec or args.device == "cpu"):
            export(model, x, mode, onnx_file)
        times: dict[str, float] = {}
        for peer, step in peers(model, x, labels, mode, onnx_file, args):
            times[peer] = min(median_ms(step, args.device, args.seconds), times.get(peer, float("inf")))
            del step
        row = Row(name, mode, batch, workload.group or mode, workload.note, times)
        if args.lattec:
            try:
                row.lattec = Lattec(model, workload.layers, x, labels, mode, onnx_file, args).median_ms()
            except (RuntimeError, OSError, KeyError) as failure:
                row.failure = str(failure)
    print(row, flush=True)
    return row


def cases(args: argparse.Namespace) -> list[tuple[str, Workload, str, int]]:
    """Return the name, workload, mode and batch of every row."""
    found = [
        (name, suite[name], mode, batch)
        for suite, table in ((workloads.WORKLOADS, workloads.CASES), (custom.WORKLOADS, custom.CASES))
        for name, mode, batch in table[args.device]
    ]
    for seed in range(args.seed, args.seed + args.sweep):
        workload, batch = sweep.layer(seed, args.device)
        found += [(f"seed{seed}", workload, mode, batch) for mode in MODES]
    return found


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
    import openvino

    runtimes = [f"ONNX Runtime {onnxruntime.__version__}", f"OpenVINO {openvino.__version__.partition('-')[0]}"]
    return ", ".join([processor(), f"{args.threads} threads", *runtimes, *parts])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lattec", help="the lattec binary")
    parser.add_argument("--device", choices=workloads.CASES, default="cpu")
    parser.add_argument("--only", default="", help="workloads, modes, custom or sweep, comma-separated")
    parser.add_argument("--sweep", type=int, default=30, metavar="COUNT", help="how many random layers to take")
    parser.add_argument("--seed", type=int, default=0, help="that of the first random layer")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile (slow to start)")
    parser.add_argument("--tune", metavar="BUDGET", help="run lattec tune first, such as 60s")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.0, help="time spent on each peer")
    parser.add_argument("--rows", type=Path, metavar="FILE", help="keep each row here, and measure only those it lacks")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write the figures as a table")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="also draw the speed-ups as a chart")
    args = parser.parse_args()

    warnings.simplefilter("ignore")
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True
    if args.device == "cuda":
        torch.set_float32_matmul_precision("high")

    chosen = set(filter(None, args.only.split(",")))
    modes, names, known = chosen & set(MODES), chosen - set(MODES), cases(args)
    if unknown := names - {word for name, workload, _, _ in known for word in (name, workload.group)}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    journal = Journal(args.rows, setting(args))
    rows = [
        journal.rows.get((name, mode, batch)) or journal.keep(measure(name, workload, mode, batch, args))
        for name, workload, mode, batch in known
        if (not names or names & {name, workload.group}) and (not modes or mode in modes)
    ]
    if args.lattec:
        print(json.dumps(summary(rows)))
    for path, render in ((args.markdown, markdown), (args.svg, chart)):
        if path:
            path.write_text(render(rows, journal.setting))
    return 1 if any(row.failure for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
