import type { NumericArray } from "../../data/types/model.ts";
import { tensor } from "../../data/types/tensor.ts";
import type { OnnxArgs } from "../../spec/builtins/onnx.ts";
import type { Output } from "./bind.ts";
import { sizeOf } from "./cells.ts";
import type { Feed, Group } from "./feeder.ts";
import type { Block } from "./session.ts";
import { l2Normalize, pool, softmax, topK } from "./vectors.ts";

type Options = Pick<OnnxArgs, "pooling" | "l2Normalize" | "softmax" | "topK">;
type Floats = Block<Float32Array | Float64Array>;

/** Gathers one output of a model from the runs of a batch, back into the order of its rows. */
export class Results {
  readonly #output: Output;
  readonly #options: Options;
  readonly #columns = new Map<string, Block[]>();

  constructor(output: Output, options: Options) {
    this.#output = output;
    this.#options = options;
  }

  add(block: Block, group: Group, sequences: Feed["sequences"]): void {
    const { port, column } = this.#output;
    const [count, ...shape] = block.shape;
    if (count !== group.rows.length) {
      throw new Error(
        `The model's output "${port.name}" has shape [${block.shape.join(", ")}] for ${group.rows.length} rows, ` +
          "so it has no value for each row. Leave it out with with.outputs.",
      );
    }
    // With a fixed length, only a third dimension tells a value for each token from a vector of that size.
    const isPerToken =
      shape[0] === sequences?.width && (typeof port.shape[1] !== "number" || shape.length > 1);
    const size = sizeOf(shape);
    for (let index = 0; index < group.used; index++) {
      const rowShape = isPerToken && sequences ? [sequences.lengths[index]!, ...shape.slice(1)] : shape;
      const row = { values: part(block.values, index * size, sizeOf(rowShape)), shape: rowShape };
      const tokens = isPerToken ? sequences?.tokens[index] : undefined;
      for (const [suffix, result] of isFloats(row)
        ? postprocess(row, tokens, this.#options)
        : [["", row] as const]) {
        const name = column + suffix;
        (this.#columns.get(name) ?? this.#columns.set(name, []).get(name)!)[group.rows[index]!] = result;
      }
    }
  }

  columns(): [name: string, values: NumericArray | unknown[]][] {
    return Array.from(this.#columns, ([name, rows]) => [name, columnOf(rows, this.#output.port.type)]);
  }
}

function part(values: Block["values"], start: number, length: number): Block["values"] {
  return Array.isArray(values) ? values.slice(start, start + length) : values.subarray(start, start + length);
}

function isFloats(row: Block): row is Floats {
  return row.shape.length > 0 && (row.values instanceof Float32Array || row.values instanceof Float64Array);
}

/** One row after the options: each result with the suffix of its column. */
function postprocess(row: Floats, tokens: number[] | undefined, options: Options): [string, Block][] {
  let { values, shape } = row;
  if (options.pooling && shape.length === 2) {
    values = pool(values, shape[1]!, tokens ?? [...Array(shape[0]).keys()], options.pooling);
    shape = [values.length];
  }
  const width = shape.at(-1)!;
  const count = sizeOf(shape.slice(0, -1));
  const vectors = () =>
    Array.from({ length: count }, (_, at) => values.subarray(at * width, (at + 1) * width));
  if (options.softmax) values = concat(vectors().map(softmax), Float32Array);
  if (options.l2Normalize) values = concat(vectors().map(l2Normalize), Float32Array);
  if (!options.topK) return [["", { values, shape }]];

  const k = Math.min(options.topK, width);
  const best = vectors().map((vector) => topK(vector, k));
  shape = [...shape.slice(0, -1), k];
  const [indices, scores] = [best.map((each) => each.indices), best.map((each) => each.scores)];
  return [
    ["_indices", { values: concat(indices, Int32Array), shape }],
    ["_scores", { values: concat(scores, Float32Array), shape }],
  ];
}

function columnOf(rows: Block[], type: string): NumericArray | unknown[] {
  const { values, shape } = rows[0]!;
  if (Array.isArray(values)) return rows.map((row) => (shape.length === 0 ? row.values[0] : row.values));
  const arrays = rows.map((row) => row.values as NumericArray);
  if (type === "bool" && shape.length === 0) return arrays.map((array) => array[0] === 1);
  const sizes = shape.join();
  if (rows.some((row) => row.shape.join() !== sizes))
    return rows.map((row, at) => tensor(arrays[at]!, row.shape));
  return tensor(concat(arrays, values.constructor as ArrayType<NumericArray>), [rows.length, ...shape]);
}

interface ArrayType<Values> {
  new (length: number): Values;
  new (buffer: ArrayBuffer, byteOffset: number, length: number): Values;
}

/** Parts that already lie end to end, as the rows of one run do, are not copied. */
function concat<Values extends NumericArray>(parts: Values[], Type: ArrayType<Values>): Values {
  const length = parts.reduce((sum, each) => sum + each.length, 0);
  const follows = (each: Values, before: Values) =>
    each.buffer === before.buffer && each.byteOffset === before.byteOffset + before.byteLength;
  if (parts[0] && parts.slice(1).every((each, at) => follows(each, parts[at]!))) {
    return new Type(parts[0].buffer as ArrayBuffer, parts[0].byteOffset, length);
  }
  const whole = new Type(length);
  let at = 0;
  for (const each of parts) {
    (whole as Float32Array).set(each as Float32Array, at);
    at += each.length;
  }
  return whole;
}
