"""Write cases.zip: one-node models, in the layout of ONNX's back-end tests, with the results of other runtimes.

Those are ONNX's reference evaluator (onnx 1.24) for the default domain, and ONNX Runtime 1.32 for its own operators.
"""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

rng = np.random.default_rng(1)
files: dict[str, bytes] = {}
FLOAT = onnx.TensorProto.FLOAT  # ONNX Runtime cannot infer the type of scores.
INT4, UINT4 = (helper.tensor_dtype_to_np_dtype(t) for t in (onnx.TensorProto.INT4, onnx.TensorProto.UINT4))


def f(*shape: int) -> Any:
    return rng.standard_normal(shape).astype(np.float32)


def scales(*shape: int) -> Any:
    return np.asarray(rng.uniform(0.01, 0.03, shape), np.float32)


def u8(*shape: int) -> Any:
    return np.asarray(rng.integers(0, 256, shape), np.uint8)


def i8(*shape: int) -> Any:
    return np.asarray(rng.integers(-60, 60, shape), np.int8)  # Larger products saturate in ONNX Runtime on AVX2.


def i32(*values: Any) -> Any:
    return np.array(values, np.int32)


def i64(*values: Any) -> Any:
    return np.array(values, np.int64)


def case(
    name: str, op: str, inputs: list[Any], outputs: str = "y", opset: int = 21, stored: int = 99, **attributes: Any
) -> None:
    """An operator after "ms:" is ONNX Runtime's, and one after "ort:" is only run by it. Inputs from `stored` on are initializers."""
    runner, _, op = op.rpartition(":")
    names = ["" if x is None else f"x{k}" for k, x in enumerate(inputs)]
    given = {n: np.asarray(x) for n, x in zip(names, inputs) if n}
    fed = {n: x for n, x in given.items() if int(n[1:]) < stored and x.dtype not in (INT4, UINT4)}
    attributes = {key.rstrip("_"): value for key, value in attributes.items()}
    node = helper.make_node(
        op, names, outputs.split(","), domain="com.microsoft" if runner == "ms" else "", **attributes
    )
    graph = helper.make_graph(
        [node],
        name,
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in fed.items()],
        [
            helper.make_tensor_value_info(n, FLOAT, None) if n == "s" else helper.make_empty_tensor_value_info(n)
            for n in node.output
            if n
        ],
        [numpy_helper.from_array(x, n) for n, x in given.items() if n not in fed],
    )
    model = helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    )
    files[f"{name}/model.onnx"] = content = model.SerializeToString()
    results = (onnxruntime.InferenceSession(content) if runner else ReferenceEvaluator(model)).run(None, fed)
    for kind, arrays in ("input", fed.values()), ("output", results):
        for k, x in enumerate(arrays):
            files[f"{name}/test_data_set_0/{kind}_{k}.pb"] = numpy_helper.from_array(np.asarray(x)).SerializeToString()


def attention() -> None:
    q, k, v = f(2, 4, 3, 2), f(2, 2, 5, 2), f(2, 2, 5, 3)
    seen = np.tril(np.ones((3, 5), bool), -1)
    for mode in 1, 2, 3:
        case(
            f"attention_mode_{mode}",
            "Attention",
            [q, k, v, seen],
            "y,k,v,s",
            23,
            softcap=0.7,
            qk_matmul_output_mode=mode,
        )
    case(
        "attention_masked_by_bias",
        "Attention",
        [q, k, v, np.where(seen, f(3, 5), -np.inf).astype(np.float32)],
        "y,k,v,s",
        23,
    )
    case("attention_static_cache", "Attention", [q, k, v, f(3, 4), None, None, i64(4, 2)], opset=24, is_causal=1)
    case(
        "attention_window",
        "Attention",
        [q, k, v, None, None, None, i64(5, 3)],
        opset=25,
        left_window_size=1,
        right_window_size=1,
    )
    case("attention_ahead", "Attention", [q, k, v, None, None, None, i64(5, 1)], opset=25, right_window_size=1)
    past = [f(2, 3, 8), f(2, 3, 4), f(2, 3, 6), None, k, v]
    case(
        "attention_past", "Attention", past, "y,k,v", 25, q_num_heads=4, kv_num_heads=2, is_causal=1, left_window_size=3
    )
    case("attention_empty_past", "Attention", [q, k, v, None, f(2, 2, 0, 2), f(2, 2, 0, 3)], "y,k,v", 23, is_causal=1)
    case(
        "rotary",
        "RotaryEmbedding",
        [f(2, 2, 3, 6), f(5, 2), f(5, 2), i64([0, 1, 2], [4, 2, 0])],
        opset=23,
        rotary_embedding_dim=4,
    )
    case("tensor_scatter", "TensorScatter", [k, f(2, 2, 2, 2), i64(3, 1)], opset=24)
    case("tensor_scatter_ring", "TensorScatter", [k, f(2, 2, 2, 2), i64(4, 6)], opset=24, mode="circular")
    steps = [f(1, 3, 8), f(1, 3, 4), f(1, 3, 6)]
    case("linear_attention", "LinearAttention", steps, "y,s", 27, q_num_heads=4, kv_num_heads=2, update_rule="linear")
    case(
        "gated_delta",
        "LinearAttention",
        [*steps, f(1, 2, 2, 3), f(1, 3, 4), f(1, 3, 1)],
        "y,s,t",
        29,
        q_num_heads=4,
        kv_num_heads=2,
    )


def new_opsets() -> None:
    case(
        "causal_conv",
        "CausalConvWithState",
        [f(2, 3, 4), f(3, 1, 3), f(3), f(2, 3, 4)],
        "y,s",
        29,
        activation="silu",
        dilation=2,
    )
    case("causal_conv_first", "CausalConvWithState", [f(2, 3, 1), f(3, 1, 3)], "y,s", 27)
    case("swiglu", "SwiGLU", [f(5), f(5)], opset=28, alpha=0.5)
    case("geglu", "GeGLU", [f(5), f(5)], opset=29, approximate="tanh")
    case("log1p", "Log1p", [scales(3)], opset=29)
    case("expm1", "Expm1", [f(3)], opset=29)
    case(
        "log_cum_sum_exp",
        "LogCumSumExp",
        [np.array([[-np.inf, -np.inf, -200, 200], [1, 2, np.inf, np.inf]], np.float32)],
        opset=29,
        axis=1,
    )
    case("gemm_of_batches", "Gemm", [f(2, 3, 4), f(5, 3), f(5)], opset=29, transA=1, transB=1)
    case("grouped_matmul", "GroupedMatMul", [f(2, 3), f(3, 4, 3), i64([2, 0], [1, 1]), f(3, 4)], opset=29, transB=1)
    case("hamming", "HammingWindow", [np.int64(6)], opset=29)
    case("standardise", "MeanVarianceNormalization", [f(2, 3)], opset=29, axes=[1], epsilon=0.5)
    case("scatter_mean", "ScatterElements", [i32(1, -2, 3), i64(1, 0, 1), i32(-3, 4, 1)], opset=29, reduction="mean")
    case("space_to_depth", "SpaceToDepth", [f(1, 2, 2, 4)], opset=28, blocksize=2, mode="CRD")
    for direction in "LEFT", "RIGHT":
        shifts = np.array([1, 7, 8, -1, 2], np.int8)
        case(
            f"shift_{direction}",
            "BitShift",
            [np.array([-7, 3, -1, -9, 100], np.int8), shifts],
            opset=28,
            direction=direction,
        )
    case(
        "int4",
        "DequantizeLinear",
        [(u8(5, 3) % 16 - 8.0).astype(INT4), f(3, 3), (u8(3, 3) % 8).astype(INT4)],
        axis=0,
        block_size=2,
    )
    case("uint4", "QuantizeLinear", [f(7) / 8, scales(), np.array(9).astype(UINT4)])


def options() -> None:
    boxes = np.array(
        [[0.3, 1.1, 6.2, 4.4], [-9.1, -30.2, 40.3, 8.4], [2.1, 2.2, 2.3, 2.4], [20.1, 1.2, 29.3, 3.1]], np.float32
    )
    for mode, ratio, opset in ("avg", 0, 16), ("avg", 0, 10), ("max", 0, 16), ("max", 2, 16):
        regions = [f(2, 1, 5, 6) - 1, boxes, i64(1, 0, 0, 1)]
        case(
            f"roi_{mode}_{ratio}_{opset}",
            "ort:RoiAlign",
            regions,
            opset=opset,
            mode=mode,
            sampling_ratio=ratio,
            output_height=2,
        )
    shrunk = [f(1, 1, 7, 9), None, np.array([1, 1, 0.5, 0.5], np.float32)]
    case(
        "resize_corners", "ort:Resize", shrunk, stored=2, mode="linear", coordinate_transformation_mode="align_corners"
    )
    case("resize_bytes", "Resize", [u8(1, 1, 3, 4), None, None, i64(1, 1, 5, 7)], stored=3, mode="cubic")
    case("unpool", "ort:MaxUnpool", [f(1, 2, 2), i64([[1, 2], [5, 8]]), i64(1, 2, 5)], kernel_shape=[2], strides=[2])
    case(
        "batch_norm_of_positions",
        "ort:BatchNormalization",
        [f(2, 2, 3), f(2, 3), f(2, 3), f(2, 3), scales(2, 3)],
        opset=7,
        spatial=0,
    )
    case("inverse_real_dft", "DFT", [f(1, 4, 2)], opset=20, inverse=1, onesided=1)
    case("inverse_real_dft_odd", "DFT", [f(1, 4, 2), np.int64(5)], opset=20, inverse=1, onesided=1)


def fused() -> None:
    for op in "Gelu", "QuickGelu":
        case(op, f"ms:{op}", [f(2, 3)])
    for op in "BiasGelu", "FastGelu":
        case(op, f"ms:{op}", [f(2, 3), f(3)])
    conv = [f(1, 2, 4, 4), f(3, 2, 2, 2), f(3), f(1, 3, 3, 3)]
    for activation, params in ("Clip", [0.0, 1.5]), ("HardSigmoid", [0.3, 0.4]), ("LeakyRelu", [0.1]), ("Relu", None):
        case(f"conv_{activation}", "ms:FusedConv", conv, activation=activation, activation_params=params)
    case("fused_gemm", "ms:FusedGemm", [f(2, 3), f(4, 3), f(4)], transB=1, activation="LeakyRelu", activation_alpha=0.2)
    case(
        "fused_matmul",
        "ms:FusedMatMul",
        [f(3, 2, 4), f(5, 2, 3)],
        alpha=0.5,
        transA=1,
        transB=1,
        transBatchA=1,
        transBatchB=1,
    )
    case("skip_norm", "ms:SkipLayerNormalization", [f(2, 3, 4), f(3, 4), f(4), f(4), f(4)], "y,,,s")
    case(
        "skip_rms_norm",
        "ms:SkipSimplifiedLayerNormalization",
        [f(2, 3, 4), f(2, 3, 4), f(4), f(4)],
        "y,,,s",
        epsilon=0.1,
    )
    case("rms_norm", "ort:SimplifiedLayerNormalization", [f(2, 4), f(4)])
    ids, segments, mask = i32([3, 0, 4], [1, 1, 2]), i32([0, 0, 1], [0, 1, 1]), i32([1, 1, 0], [1, 1, 1])
    case("embed", "ms:EmbedLayerNormalization", [ids, segments, f(5, 4), f(6, 4), f(2, 4), f(4), f(4), mask], "y,n,s")
    case(
        "embed_positions",
        "ms:EmbedLayerNormalization",
        [ids, None, f(5, 4), f(6, 4), None, f(4), f(4), None, i32([5, 1, 2])],
        "y,n",
    )
    tables = [
        u8(5, 4),
        u8(6, 4),
        u8(2, 4),
        u8(4),
        u8(4),
        mask,
        *(scales() for _ in range(5)),
        *(u8() for _ in range(5)),
    ]
    case("embed_quantised", "ms:QEmbedLayerNormalization", [ids, segments, *tables], "y,n")


def fused_attention() -> None:
    x, weight, bias = f(2, 3, 4), f(4, 12), f(12)
    masks = {
        "ends": i32(2, 3),
        "spans": i32(3, 2, 1, 0),
        "keys": i32([0, 1, 1], [1, 1, 0]),
        "pairs": (u8(2, 3, 3) % 2 | np.eye(3, dtype=np.int32)),
    }
    for name, mask in masks.items():
        case(f"projected_{name}", "ms:Attention", [x, weight, bias, mask], num_heads=2)
    case(
        "projected_sizes",
        "ms:Attention",
        [x, f(4, 10), f(10), None, None, f(1, 2, 3, 3)],
        num_heads=2,
        qkv_hidden_sizes=[2, 2, 6],
        scale=0.3,
    )
    past, mask = f(2, 2, 2, 2, 2), i32([0, 0, 0, 1, 1], [1, 1, 1, 1, 0])
    case(
        "projected_past",
        "ms:Attention",
        [x, weight, bias, mask, past],
        "y,p",
        num_heads=2,
        unidirectional=1,
        mask_filter_value=-3.0,
    )
    levels = [u8(2, 3, 4), i8(4, 12), bias, scales(), scales(12), mask, u8(), i8(12) // 9, past]
    case("projected_quantised", "ms:QAttention", levels, "y,p", num_heads=2, unidirectional=1)
    case(
        "heads_cross",
        "ms:MultiHeadAttention",
        [x, f(2, 5, 4), f(2, 5, 6), f(14), i32(5, 2), f(2, 1, 3, 5)],
        "y,k,v,s",
        num_heads=2,
    )
    case("heads_split", "ms:MultiHeadAttention", [x, f(2, 2, 5, 2), f(2, 2, 5, 2), bias, mask], num_heads=2)
    case(
        "heads_past",
        "ms:MultiHeadAttention",
        [x, f(2, 3, 4), f(2, 3, 4), bias, mask, None, *past],
        "y,k,v",
        num_heads=2,
        unidirectional=1,
    )
    cos, sin = f(8, 8), f(8, 8)

    def grouped(
        name: str, steps: int, cache: int, last: Any, total: int, *more: Any, packed: bool = False, **attributes: Any
    ) -> None:
        parts = [f(2, steps, 64), None, None] if packed else [f(2, steps, 32), f(2, steps, 16), f(2, steps, 16)]
        inputs = [*parts, *(None if cache < 0 else f(2, 1, cache, 16) for _ in "kv"), last, np.int32(total), *more]
        case(f"grouped_{name}", "ms:GroupQueryAttention", inputs, "y,k,v", num_heads=2, kv_num_heads=1, **attributes)

    grouped("prompt", 3, 0, i32(2, 2), 3, cos, sin, do_rotary=1, softcap=0.8)
    grouped("uncached", 2, -1, i32(1, 1), 2, packed=True)
    grouped("step", 1, 3, i32(3, 1), 4, cos, sin, packed=True, do_rotary=1, rotary_interleaved=1)
    grouped("window", 1, 6, i32(4, 2), 5, local_window_size=2, smooth_softmax=1)
    grouped("sinks", 1, 3, i32(3, 3), 4, cos, sin, i64([5], [2]), f(2, 1, 1, 4), f(2), do_rotary=1)
    case("rotary_offset", "ms:RotaryEmbedding", [f(2, 3, 8), i64(2), f(6, 2), f(6, 2)])
    partly = [f(2, 2, 2, 6), i64([3, 1], [0, 5]), f(6, 2), f(6, 2)]
    case("rotary_part", "ms:RotaryEmbedding", partly, interleaved=1, num_heads=2, rotary_embedding_dim=4)


def quantised() -> None:
    def levels(*shape: int) -> list[Any]:
        return [u8(*shape), scales(), np.uint8(120)]

    result = [np.float32(0.031), np.uint8(100)]
    for op in "QLinearAdd", "QLinearMul":
        case(op, f"ms:{op}", [*levels(2, 5), *levels(5), *result], stored=1)
    case("add_signed", "ms:QLinearAdd", [i8(5), scales(), i8(), i8(5), scales(), i8(), scales(), i8()])
    for op in "QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool":
        case(op, f"ms:{op}", [*levels(1, 2, 3, 3), *result], stored=1)
    case(
        "pool_last",
        "ms:QLinearAveragePool",
        [*levels(1, 3, 4, 2), *result],
        kernel_shape=[2, 2],
        pads=[1, 0, 0, 1],
        channels_last=1,
    )
    case("max_pool_last", "ms:NhwcMaxPool", [i8(1, 3, 4, 2)], kernel_shape=[2, 2])
    case(
        "conv_last",
        "ms:QLinearConv",
        [*levels(1, 3, 4, 2), i8(3, 2, 2, 2), scales(3), np.int8(0), *result, i32(9, -90, 900)],
        channels_last=1,
    )
    for opset in 11, 13:
        softmax = [*levels(8, 2, 3), np.float32(1 / 255), np.uint8(0)]
        case(f"softmax_{opset}", "ms:QLinearSoftmax", softmax, stored=1, axis=1, opset_=opset)
    case("concat", "ms:QLinearConcat", [*result, *levels(2, 2), *levels(2, 3)], axis=1)
    case("where", "ms:QLinearWhere", [f(2, 3) > 0, *levels(2, 3), *levels(3), *result])
    product = [*levels(2, 3), i8(4, 3), scales(4), i8(4) // 9, i32(5, -500, 50, 0)]
    case("qgemm", "ms:QGemm", [*product, *result], transB=1, alpha=0.5)
    case("qgemm_to_float", "ms:QGemm", product, transB=1)
    case("quantize", "ms:QuantizeLinear", [f(2, 3), scales(3) / 99, u8(3).astype(np.uint16) * 99], axis=1)
    case("dequantize", "ms:DequantizeLinear", levels(2, 3))
    case("integer_to_float", "ms:MatMulIntegerToFloat", [u8(2, 2, 3), i8(3, 4), scales(), scales(4), u8(), i8(4), f(4)])
    case("dynamic_matmul", "ms:DynamicQuantizeMatMul", [f(2, 2, 3), i8(3, 4), scales(4), i8(4), f(4)])
    for name, shape in ("", (2,)), ("_rows", (2, 8)):
        weights = [
            i8(2, 3, 8),
            i8(2, 2, 8),
            f(2, 16),
            None,
            f(2, 1, 2),
            f(2, 1, 2),
            None,
            *[scales(*shape), np.zeros(shape, np.int8)] * 2,
        ]
        case(
            f"dynamic_lstm{name}",
            "ms:DynamicQuantizeLSTM",
            [f(4, 1, 3), *weights],
            "y,h,c",
            stored=1,
            hidden_size=2,
            direction="bidirectional",
        )
    for bits in 2, 4, 8:
        weights = [u8(3, 3, 2 * bits), scales(3, 3), u8(3, -(-3 * bits // 8)), None, f(3)]
        case(f"bits_{bits}", "ms:MatMulNBits", [f(2, 40), *weights], stored=1, K=40, N=3, bits=bits, block_size=16)
    case("bits_symmetric", "ms:MatMulNBits", [f(1, 2, 32), u8(3, 2, 8), scales(6)], stored=1, K=32, N=3, block_size=16)
    groups = [f(2, 32), u8(3, 2, 8), scales(3, 2), f(3, 2), (u8(32) % 2).astype(np.int32)]
    case("bits_groups", "ms:MatMulNBits", groups, stored=1, K=32, N=3, block_size=16)
    for kind in 0, 1:
        case(
            f"bnb_{kind}",
            "ms:MatMulBnb4",
            [f(2, 16), u8(40), f(5)],
            stored=1,
            K=16,
            N=5,
            block_size=16,
            quant_type=kind,
        )
    case("gather_bytes", "ms:GatherBlockQuantized", [u8(3, 24), i64(2, -3), scales(3, 3), u8(3, 2)], block_size=16)
    case("gather_symmetric", "ms:GatherBlockQuantized", [u8(3, 16), i64([2, 0]), scales(3, 1)], block_size=16, bits=8)
    case(
        "gather_int4",
        "ms:GatherBlockQuantized",
        [(u8(3, 20) % 16 - 8.0).astype(INT4), i64(1, 2), scales(3, 2)],
        block_size=16,
    )


for family in attention, new_opsets, options, fused, fused_attention, quantised:
    family()
with zipfile.ZipFile(Path(__file__).with_name("cases.zip"), "w") as archive:
    for path, content in files.items():
        archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)
