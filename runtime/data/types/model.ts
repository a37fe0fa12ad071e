export type Row = Record<string, unknown>;

/** The typed array that stores each type of number. */
export const NUMBER_ARRAYS = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
} as const;

export type NumericArray = (typeof NUMBER_ARRAYS)[keyof typeof NUMBER_ARRAYS]["prototype"];

/**
 * A tensor in a row: a flat typed array with its `shape`. A typed array without one is a vector,
 * except for a `Uint8Array`, which is then plain bytes.
 */
export type Tensor<Values extends NumericArray = NumericArray> = Values & { shape: number[] };

/** A column and its type string, such as `int32`, `list<string>` or `tensor<float32,3,224,224>`. */
interface Column {
  name: string;
  type: string;
}

/** A schema as plain data, so that the driver can merge schemas without loading Arrow. */
export type Columns = Column[];
