"""The models whose sizes vary, with random weights, exported to ONNX as their users export them."""

from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers
from torch import Tensor, nn

LAYERS, HEADS, HEAD_SIZE = 8, 3, 64  # of the decoder's past


class Encoder(nn.Module):
    """BERT at the size of MiniLM-L6."""

    def __init__(self) -> None:
        super().__init__()
        config = transformers.BertConfig(
            hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
        )
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, ids: Tensor, mask: Tensor) -> Any:
        return self.bert(input_ids=ids, attention_mask=mask).last_hidden_state


class Decoder(nn.Module):
    """Llama at the width of SmolLM-135M, which takes and gives its keys and values."""

    def __init__(self) -> None:
        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=16000,
            hidden_size=576,
            intermediate_size=1536,
            num_hidden_layers=LAYERS,
            num_attention_heads=9,
            num_key_value_heads=HEADS,
        )
        self.llama = transformers.LlamaForCausalLM(config)

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.llama(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))


def detector() -> nn.Module:
    """SSDLite. Its batch norms take the statistics of some noise, without which all scores would be the same."""
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, score_thresh=0.02)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.head(list(model.backbone(torch.rand(4, 3, 320, 320) * 2 - 1).values()))
    return model


def export(model: nn.Module, path: Path, inputs: dict[str, Tensor], outputs: list[str], axes: dict[str, Any]) -> None:
    names, example = list(inputs), tuple(inputs.values())
    torch.onnx.export(
        model.eval(), example, path, input_names=names, output_names=outputs, dynamic_axes=axes, dynamo=False
    )


def write(folder: Path) -> None:
    """Write those that the folder lacks."""
    torch.manual_seed(0)
    ids, text = torch.ones(2, 5, dtype=torch.long), {0: "batch", 1: "length"}
    if not (path := folder / "encoder.onnx").exists():
        inputs = {"input_ids": ids, "attention_mask": ids.clone()}
        export(Encoder(), path, inputs, ["y"], dict.fromkeys([*inputs, "y"], text))
    if not (path := folder / "resnet.onnx").exists():
        axes = {"x": {0: "batch", 2: "height", 3: "width"}}
        export(torchvision.models.resnet18(), path, {"x": torch.randn(1, 3, 224, 224)}, ["y"], axes)
    if not (path := folder / "decoder.onnx").exists():
        kinds = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]
        past = {f"past_key_values.{kind}": torch.randn(2, HEADS, 3, HEAD_SIZE) for kind in kinds}
        mask, positions = torch.ones(2, 8, dtype=torch.long), torch.arange(3, 8).repeat(2, 1)
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": positions} | past
        axes = {"input_ids": text, "position_ids": text, "attention_mask": {0: "batch", 1: "total"}}
        axes |= {name: {0: "batch", 2: "past"} for name in past}
        export(Decoder(), path, inputs, ["logits", *(f"present.{kind}" for kind in kinds)], axes)
    if not (path := folder / "detector.onnx").exists():
        torch.manual_seed(0)
        export(detector(), path, {"x": torch.rand(1, 3, 320, 320)}, ["boxes", "scores", "labels"], {})
