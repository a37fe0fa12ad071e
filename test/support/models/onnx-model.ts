// Writes tiny ONNX models. The numbers are the field numbers of onnx.proto.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "./builtins.ts";

export const ELEMENT = { float32: 1, uint8: 2, int32: 6, int64: 7, string: 8, bool: 9, float16: 10 };

export type PortSpec = [name: string, type: keyof typeof ELEMENT, shape: (number | string)[]];
export type NodeSpec = [
  operator: string,
  inputs: string[],
  output: string,
  attributes?: Record<string, number | number[]>,
];

function varint(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
}

function field(number: number, value: number | string | number[][]): number[] {
  if (typeof value === "number") return [...varint(number * 8), ...varint(value)];
  const bytes = typeof value === "string" ? [...Buffer.from(value)] : value.flat();
  return [...varint(number * 8 + 2), ...varint(bytes.length), ...bytes];
}

function port([name, type, shape]: PortSpec): number[][] {
  const dimensions = shape.map((size) => field(1, [field(typeof size === "number" ? 1 : 2, size)]));
  return [field(1, name), field(2, [field(1, [field(1, ELEMENT[type]), field(2, dimensions)])])];
}

function node([operator, inputs, output, attributes = {}]: NodeSpec): number[][] {
  const values = (value: number | number[]) =>
    Array.isArray(value)
      ? [field(20, 7), ...value.map((each) => field(8, each))]
      : [field(20, 2), field(3, value)];
  return [
    ...inputs.map((input) => field(1, input)),
    field(2, output),
    field(4, operator),
    ...Object.entries(attributes).map(([name, value]) => field(5, [field(1, name), ...values(value)])),
  ];
}

/** The path of a model of opset 12, which lasts until the test ends. */
export function onnxModel(inputs: PortSpec[], nodes: NodeSpec[], outputs: PortSpec[]): string {
  const graph = [
    ...nodes.map((each) => field(1, node(each))),
    field(2, "test"),
    ...inputs.map((each) => field(11, port(each))),
    ...outputs.map((each) => field(12, port(each))),
  ];
  const path = join(scratchFolder(), "model.onnx");
  writeFileSync(path, Buffer.from([field(1, 8), field(7, graph), field(8, [field(2, 12)])].flat()));
  return path;
}
