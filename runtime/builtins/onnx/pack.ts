import { NUMBER_ARRAYS, type NumericArray } from "../../data/types/model.ts";
import { type Cell, type Element, sizeOf } from "./cells.ts";
import { type Block, describePort, type Port } from "./session.ts";

/** float16 is packed as float32, and narrowed by the session. */
const ARRAY_TYPES: Record<string, new (length: number) => NumericArray> = {
  ...NUMBER_ARRAYS,
  bool: Uint8Array,
  float16: Float32Array,
};

/** Whether the input can use these values without a copy. */
export function acceptsWithoutCopy(port: Port, values: ArrayLike<Element>): boolean {
  return values.constructor === ARRAY_TYPES[port.type];
}

/** Copies cells into one block of the input's type. Each row has the given shape, and `pad` after its values. */
export function pack(cells: Cell[], rowShape: number[], port: Port, pad = 0): Block {
  const size = sizeOf(rowShape);
  const shape = [cells.length, ...rowShape];
  if (port.type === "string")
    return { shape, values: cells.flatMap((cell) => Array.from(cell.values, String)) };
  const Type = ARRAY_TYPES[port.type];
  if (!Type) throw new Error(`The onnx stage cannot feed the input ${describePort(port)}.`);

  const values = new Type(cells.length * size);
  const slots: { [index: number]: number | bigint } = values;
  const convert = port.type.endsWith("int64") ? BigInt : Number;
  const mustBeExact = !port.type.startsWith("float");
  cells.forEach((cell, row) => {
    let at = row * size;
    const isPlainCopy = acceptsWithoutCopy(port, cell.values);
    if (isPlainCopy) (values as Float32Array).set(cell.values as Float32Array, at);
    for (let index = 0; !isPlainCopy && index < cell.values.length; index++) {
      const value = cell.values[index]!;
      if (typeof value === "string" || (mustBeExact && !Number.isInteger(Number(value))))
        throw invalidValue(value, port);
      const converted = (slots[at + index] = convert(value));
      if (mustBeExact && slots[at + index] !== converted) throw invalidValue(value, port);
    }
    for (at += cell.values.length; pad !== 0 && at < (row + 1) * size; at++) slots[at] = convert(pad);
  });
  return { values, shape };
}

function invalidValue(value: Element, port: Port): Error {
  const what = typeof value === "string" ? "text. Put a tokenize stage before it" : String(value);
  return new Error(`The model's input ${describePort(port)} cannot take ${what}.`);
}

/** Gives a block the rank that the input declares, or refuses it. A scalar or a flat list may fill fixed sizes. */
export function fitShape(block: Block, port: Port, column: string): Block {
  const [rows = 0, ...given] = block.shape;
  const declared = port.shape.slice(1);
  const matches = (size: number | string, axis: number) => typeof size === "string" || size === given[axis];
  if (port.shape.length === 0 || (declared.length === given.length && declared.every(matches))) return block;
  const isFixed = declared.every((size) => typeof size === "number");
  if (isFixed && given.length <= 1 && sizeOf(declared) === sizeOf(given))
    return { ...block, shape: [rows, ...declared] };

  const hint =
    given.length === 3 ? " If it is an image, set with.width and with.height where it is decoded." : "";
  throw new Error(
    `Column "${column}" gives rows of shape [${given.join(", ")}], which the model's input ` +
      `${describePort(port)} does not take.${hint}`,
  );
}
