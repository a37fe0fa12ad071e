"""Writes microsoft/resnet-50 as an ONNX model, with its class names.

    python export-model.py [FOLDER]

It builds the graph straight from the published weights, so it needs no PyTorch:
pip install huggingface_hub numpy onnx safetensors
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "microsoft/resnet-50"
BATCH_NORM_EPSILON = 1e-5

Weights = dict[str, npt.NDArray[Any]]


class Graph:
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, list(inputs), [output], **attributes))
        return output

    def constant(self, values: npt.NDArray[Any]) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def convolve(self, features: str, layer: str, stride: int = 1) -> str:
        """A convolution with its batch normalisation folded in."""
        kernel = self.weights[f"{layer}.convolution.weight"]
        gain, bias, mean, variance = (
            self.weights[f"{layer}.normalization.{name}"]
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
        return self.add(
            "Conv",
            features,
            self.constant(kernel * scale[:, None, None, None]),
            self.constant(bias - mean * scale),
            strides=[stride] * 2,
            pads=[kernel.shape[-1] // 2] * 4,
        )

    def bottleneck(self, features: str, block: str, stride: int) -> str:
        shortcut = features
        if f"{block}.shortcut.convolution.weight" in self.weights:
            shortcut = self.convolve(features, f"{block}.shortcut", stride)
        features = self.add("Relu", self.convolve(features, f"{block}.layer.0"))
        features = self.add("Relu", self.convolve(features, f"{block}.layer.1", stride))
        features = self.convolve(features, f"{block}.layer.2")
        return self.add("Relu", self.add("Add", features, shortcut))


def build(weights: Weights, depths: list[int]) -> Any:
    graph = Graph(weights)
    features = graph.add("Relu", graph.convolve("pixel_values", "resnet.embedder.embedder", 2))
    features = graph.add("MaxPool", features, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(depths):
        for index in range(depth):
            block = f"resnet.encoder.stages.{stage}.layers.{index}"
            features = graph.bottleneck(features, block, 2 if stage > 0 and index == 0 else 1)
    features = graph.add("Flatten", graph.add("GlobalAveragePool", features))
    classifier = (graph.constant(weights[f"classifier.1.{name}"]) for name in ("weight", "bias"))
    graph.add("Gemm", features, *classifier, output="logits", transB=1)

    pixels = helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, ["batch", 3, 224, 224])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])
    return helper.make_model(
        helper.make_graph(graph.nodes, "resnet50", [pixels], [logits], graph.constants),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
    )


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "model"
    folder.mkdir(parents=True, exist_ok=True)
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    labels = [config["id2label"][str(index)] for index in range(len(config["id2label"]))]
    (folder / "labels.json").write_text(json.dumps(labels))
    onnx.save(build(weights, config["depths"]), folder / "resnet50.partial")
    (folder / "resnet50.partial").replace(folder / "resnet50.onnx")
    print(f"Wrote resnet50.onnx and labels.json to {folder}")


if __name__ == "__main__":
    main()
