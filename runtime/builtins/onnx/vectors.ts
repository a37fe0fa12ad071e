// What the options of `onnx` do to one row of a model's output.

type Numbers = ArrayLike<number>;

/** `tokens` holds a vector of `width` for each position. Only the positions in `kept` count. */
export function pool(
  tokens: Numbers,
  width: number,
  kept: number[],
  how: "mean" | "first" | "last",
): Float32Array {
  const positions = how === "mean" ? kept : how === "first" ? kept.slice(0, 1) : kept.slice(-1);
  const sum = new Float64Array(width);
  for (const position of positions) {
    for (let index = 0, at = position * width; index < width; index++) sum[index]! += tokens[at + index]!;
  }
  return scaled(sum, 1 / Math.max(1, positions.length));
}

export function l2Normalize(vector: Numbers): Float32Array {
  let squares = 0;
  for (let index = 0; index < vector.length; index++) squares += vector[index]! ** 2;
  return scaled(vector, squares > 0 ? 1 / Math.sqrt(squares) : 0);
}

export function softmax(vector: Numbers): Float32Array {
  let largest = -Infinity;
  for (let index = 0; index < vector.length; index++) largest = Math.max(largest, vector[index]!);
  const powers = new Float64Array(vector.length);
  let total = 0;
  for (let index = 0; index < vector.length; index++)
    total += powers[index] = Math.exp(vector[index]! - largest);
  return scaled(powers, 1 / total);
}

/** The largest `k` values, best first. Of equal ones, the earlier wins; NaN comes last. */
export function topK(vector: Numbers, k: number): { indices: Int32Array; scores: Float32Array } {
  const indices = new Int32Array(Math.min(k, vector.length));
  const rank = (index: number) => (Number.isNaN(vector[index]) ? -Infinity : vector[index]!);
  for (let index = 0; index < vector.length; index++) {
    let place = Math.min(index, indices.length);
    for (; place > 0 && rank(index) > rank(indices[place - 1]!); place--) {
      if (place < indices.length) indices[place] = indices[place - 1]!;
    }
    if (place < indices.length) indices[place] = index;
  }
  return { indices, scores: Float32Array.from(indices, (index) => vector[index]!) };
}

function scaled(vector: Numbers, factor: number): Float32Array {
  const result = new Float32Array(vector.length);
  for (let index = 0; index < result.length; index++) result[index] = vector[index]! * factor;
  return result;
}
