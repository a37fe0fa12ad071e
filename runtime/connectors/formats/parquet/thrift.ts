/** Thrift's compact protocol, in which Parquet writes its footer. Fields that we do not know survive a round trip. */

const I32 = 5;
const I64 = 6;
const BINARY = 8;
const LIST = 9;
const STRUCT = 12;
const TRUE = 1;
const FALSE = 2;
const BYTE = 3;
const I16 = 4;
const DOUBLE = 7;
const SET = 10;
const MAX_DEPTH = 32;

interface List {
  type: number;
  items: Value[];
}
type Value = number | Uint8Array | List | Struct;
export type Struct = Map<number, { type: number; value: Value }>;

class Reader {
  readonly #bytes: Uint8Array;
  #at = 0;

  get position(): number {
    return this.#at;
  }

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  struct(depth: number): Struct {
    const struct: Struct = new Map();
    let id = 0;
    for (let header = this.#byte(); header !== 0; header = this.#byte()) {
      const type = header & 15;
      id = header >> 4 ? id + (header >> 4) : this.#integer();
      struct.set(id, { type, value: type === TRUE || type === FALSE ? 0 : this.#value(type, depth) });
    }
    return struct;
  }

  #value(type: number, depth: number): Value {
    if (depth > MAX_DEPTH) throw new RangeError("it nests too deeply");
    if (type === TRUE || type === FALSE || type === BYTE) return this.#byte();
    if (type === I16 || type === I32 || type === I64) return this.#integer();
    if (type === DOUBLE || type === BINARY) return this.#take(type === DOUBLE ? 8 : this.#varint());
    if (type === STRUCT) return this.struct(depth + 1);
    if (type !== LIST && type !== SET) throw new RangeError(`it has a field of unknown type ${type}`);
    const header = this.#byte();
    const items: Value[] = [];
    for (let left = header >> 4 === 15 ? this.#varint() : header >> 4; left > 0; left--) {
      items.push(this.#value(header & 15, depth + 1));
    }
    return { type: header & 15, items };
  }

  #byte(): number {
    const byte = this.#bytes[this.#at++];
    if (byte === undefined) throw new RangeError("it ends too soon");
    return byte;
  }

  #take(length: number): Uint8Array {
    if (!(this.#at + length <= this.#bytes.length)) throw new RangeError("it ends too soon");
    return this.#bytes.subarray(this.#at, (this.#at += length));
  }

  #varint(): number {
    let value = 0;
    for (let scale = 1; scale < 2 ** 70; scale *= 128) {
      const byte = this.#byte();
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new RangeError("a number is too long");
  }

  #integer(): number {
    const zigzag = this.#varint();
    return zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
  }
}

/** Throws a `RangeError` for bytes that are not a struct. */
export function decodeStruct(bytes: Uint8Array): Struct {
  return new Reader(bytes).struct(0);
}

/** The struct that `bytes` start with, and its length. */
export function decodePrefix(bytes: Uint8Array): { struct: Struct; length: number } {
  const reader = new Reader(bytes);
  return { struct: reader.struct(0), length: reader.position };
}

export function encodeStruct(struct: Struct): Uint8Array {
  const bytes: number[] = [];
  writeStruct(bytes, struct);
  return Uint8Array.from(bytes);
}

function writeStruct(bytes: number[], struct: Struct): void {
  let last = 0;
  for (const [id, { type, value }] of [...struct].sort(([a], [b]) => a - b)) {
    const isNear = id > last && id - last <= 15;
    bytes.push(isNear ? ((id - last) << 4) | type : type);
    if (!isNear) writeValue(bytes, I16, id);
    if (type !== TRUE && type !== FALSE) writeValue(bytes, type, value);
    last = id;
  }
  bytes.push(0);
}

function writeValue(bytes: number[], type: number, value: Value): void {
  if (typeof value === "number") {
    if (type <= BYTE) bytes.push(value);
    else writeVarint(bytes, value < 0 ? -2 * value - 1 : 2 * value);
  } else if (value instanceof Uint8Array) {
    if (type === BINARY) writeVarint(bytes, value.length);
    for (const byte of value) bytes.push(byte);
  } else if (value instanceof Map) {
    writeStruct(bytes, value);
  } else {
    bytes.push((Math.min(value.items.length, 15) << 4) | value.type);
    if (value.items.length >= 15) writeVarint(bytes, value.items.length);
    for (const item of value.items) writeValue(bytes, value.type, item);
  }
}

function writeVarint(bytes: number[], value: number): void {
  for (; value >= 128; value = Math.floor(value / 128)) bytes.push((value % 128) + 128);
  bytes.push(value);
}

export function numberAt(struct: Struct | undefined, id: number): number {
  const value = struct?.get(id)?.value;
  return typeof value === "number" ? value : 0;
}

export function numbersAt(struct: Struct | undefined, id: number): number[] {
  const list = struct?.get(id)?.value as Partial<List> | undefined;
  return list?.type === I32 ? (list.items as number[]) : [];
}

export function isFalseAt(struct: Struct | undefined, id: number): boolean {
  return struct?.get(id)?.type === FALSE;
}

export function textAt(struct: Struct, id: number): string {
  const value = struct.get(id)?.value;
  return value instanceof Uint8Array ? Buffer.from(value).toString() : "";
}

export function structAt(struct: Struct | undefined, id: number): Struct | undefined {
  const value = struct?.get(id)?.value;
  return value instanceof Map ? value : undefined;
}

export function structsAt(struct: Struct, id: number): Struct[] {
  const list = struct.get(id)?.value as Partial<List> | undefined;
  return list?.type === STRUCT ? (list.items as Struct[]) : [];
}

export function int32Struct(fields: Record<number, number>): Struct {
  return new Map(Object.entries(fields).map(([id, value]) => [Number(id), { type: I32, value }]));
}

/** A copy with some fields changed: a number is an i64, an array a list of structs, and `undefined` removes one. */
export function edited(
  struct: Struct,
  changes: Record<number, number | string | Struct | Struct[] | undefined>,
): Struct {
  const copy = new Map(struct);
  for (const [key, value] of Object.entries(changes)) {
    const id = Number(key);
    if (value === undefined) copy.delete(id);
    else if (typeof value === "number") copy.set(id, { type: struct.get(id)?.type ?? I64, value });
    else if (typeof value === "string") copy.set(id, { type: BINARY, value: Buffer.from(value) });
    else if (value instanceof Map) copy.set(id, { type: STRUCT, value });
    else copy.set(id, { type: LIST, value: { type: STRUCT, items: value } });
  }
  return copy;
}
