import type { NumericArray, Tensor } from "./model.ts";

// This is apart from convert/tensor.ts, so that code which only makes tensors does not load Arrow.

/** Gives a typed array a shape. The result is a view of the same memory. */
export function tensor<Values extends NumericArray>(
  values: Values,
  shape: readonly number[],
): Tensor<Values> {
  const size = shape.reduce((product, length) => product * length, 1);
  if (shape.length === 0 || size !== values.length || !shape.every((n) => Number.isInteger(n) && n >= 0)) {
    throw new RangeError(`The shape [${shape.join(", ")}] does not describe ${values.length} elements.`);
  }
  return Object.assign(values.subarray() as Values, { shape: [...shape] });
}
