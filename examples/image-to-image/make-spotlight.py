"""Makes a model that dims all of a photo but its subject, out of the ResNet of classify-images.

    python make-spotlight.py [RESNET_FILE [FOLDER]]

The subject is where the network's last features are strongest: pip install numpy onnx
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIDE = 320
BACKGROUND_LIGHT = 0.15


def add_spotlight(graph: Any) -> None:
    def add(operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"spotlight_{len(graph.node)}"
        graph.node.append(helper.make_node(operator, list(inputs), [output], **attributes))
        return output

    def constant(values: Any, shape: tuple[int, ...] = ()) -> str:
        name = f"spotlight_constant_{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.array(values, np.float32).reshape(shape), name))
        return name

    head = next(at for at, node in enumerate(graph.node) if node.op_type == "GlobalAveragePool")
    features = graph.node[head].input[0]
    # The last two constants are the weights of the classifier.
    del graph.node[head:], graph.initializer[-2:]

    strength = add("Sqrt", add("ReduceMean", features, axes=[1]))
    strength = add("Div", strength, add("Add", add("GlobalMaxPool", strength), constant(1e-6)))
    mask = add("Resize", add("Mul", strength, strength), "", constant([1, 1, 32, 32], (4,)), mode="linear")
    light = add("Clip", add("Mul", mask, constant(1.5)), constant(BACKGROUND_LIGHT), constant(1))

    # The input is normalised as ImageNet models expect. Undo that, to give bytes that are ready to encode.
    photo = add("Mul", "pixel_values", constant([0.229, 0.224, 0.225], (3, 1, 1)))
    photo = add("Add", photo, constant([0.485, 0.456, 0.406], (3, 1, 1)))
    levels = add("Round", add("Mul", add("Mul", photo, light), constant(255)))
    add("Cast", add("Transpose", levels, perm=[0, 2, 3, 1]), output="image", to=TensorProto.UINT8)

    del graph.input[:], graph.output[:]
    describe = helper.make_tensor_value_info
    graph.input.append(describe("pixel_values", TensorProto.FLOAT, ["batch", 3, SIDE, SIDE]))
    graph.output.append(describe("image", TensorProto.UINT8, ["batch", SIDE, SIDE, 3]))


def main() -> None:
    here = Path(__file__).parent
    resnet = Path(sys.argv[1]) if len(sys.argv) > 1 else here / "../classify-images/model/resnet50.onnx"
    folder = Path(sys.argv[2]) if len(sys.argv) > 2 else here / "model"
    folder.mkdir(parents=True, exist_ok=True)
    model = onnx.load(resnet)
    add_spotlight(model.graph)
    onnx.save(model, folder / "spotlight.onnx")
    print(f"Wrote spotlight.onnx to {folder}")


if __name__ == "__main__":
    main()
