export type Row = Record<string, unknown>;

export type NumericArray =
  | Int8Array
  | Uint8Array
  | Int16Array
  | Uint16Array
  | Int32Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array
  | Float32Array
  | Float64Array;

/**
 * A tensor in a row: a flat typed array with its `shape`. A typed array without one is a vector,
 * except for a `Uint8Array`, which is then plain bytes.
 */
export type Tensor<Values extends NumericArray = NumericArray> = Values & { shape: number[] };

/** A column and its type string, such as `int32`, `list<string>` or `tensor<float32,3,224,224>`. */
export interface Column {
  name: string;
  type: string;
}

/** A schema as plain data, so that the driver can merge schemas without loading Arrow. */
export type Columns = Column[];
