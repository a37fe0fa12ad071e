// Models may take and give float16. Columns hold float32, and these convert at the session's edge.

interface HalfArrayType {
  new (values: Float32Array): { buffer: ArrayBuffer };
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): ArrayLike<number>;
}

function halfArrayType(): HalfArrayType {
  const { Float16Array } = globalThis as { Float16Array?: HalfArrayType };
  if (Float16Array) return Float16Array;
  throw new Error("A model with float16 inputs or outputs needs Node 24 or later.");
}

export function toHalves(values: Float32Array): Uint16Array {
  return new Uint16Array(new (halfArrayType())(values).buffer);
}

export function fromHalves(bits: Uint16Array): Float32Array {
  return new Float32Array(new (halfArrayType())(bits.buffer, bits.byteOffset, bits.length));
}
