import { DataType, type Dictionary, type Field } from "apache-arrow";
import { FieldNode } from "apache-arrow/ipc/metadata/message";
import { hasOffsets, isLarge, widthOf } from "../../../data/convert/layout.ts";
import { isView } from "../../../data/convert/read.ts";
import { bytesOf } from "../../../data/types/scalars.ts";
import type { BufferStream } from "./buffers.ts";

/** The arrays and buffers of a record batch, in the order of its header. */
interface Parts {
  nextNode(): FieldNode;
  nextBuffer(): BufferStream;
}

/** Some values of an array and of those below it, as a header lists them. Each buffer is in pieces. */
export interface Slice {
  nodes: FieldNode[];
  buffers: Uint8Array[][];
}

/** Views and unions point anywhere into their buffers. */
export function isSequential({ type }: Field<DataType>): boolean {
  if (DataType.isDictionary(type)) return true;
  return !isView(type) && !DataType.isUnion(type) && (type.children ?? []).every(isSequential);
}

export function joinSlices(slices: Slice[]): Slice {
  return { nodes: slices.flatMap(({ nodes }) => nodes), buffers: slices.flatMap(({ buffers }) => buffers) };
}

/** One array of a record batch, from which consecutive slices are taken. */
export class ArrayStream {
  readonly #type: DataType;
  readonly #validity: BufferStream | undefined;
  readonly #offsets: BufferStream | undefined;
  readonly #values: BufferStream | undefined;
  readonly #children: ArrayStream[] = [];

  constructor({ type }: Field<DataType>, parts: Parts) {
    this.#type = DataType.isDictionary(type) ? (type as Dictionary).indices : type;
    const { nullCount } = parts.nextNode();
    if (DataType.isNull(type)) return;
    const validity = parts.nextBuffer();
    if (nullCount > 0) this.#validity = validity;
    if (hasOffsets(this.#type)) this.#offsets = parts.nextBuffer();
    const children = this.#type.children as Field[] | null | undefined;
    if (children) this.#children = children.map((child) => new ArrayStream(child, parts));
    else this.#values = parts.nextBuffer();
  }

  /** The bytes of values `from` up to `to`, or any number past `most` if they are more than that. */
  async sizeOf(from: number, to: number, most: number): Promise<number> {
    if (from === to) return 0;
    let bytes = (to - from) * (this.#offsets ? this.#offsetBytes : 1 / 8);
    if (bytes > most) return bytes;
    const [start, end] = this.#below(from, to, await this.#offsetsOf(from, to));
    if (this.#values && !DataType.isBool(this.#type)) bytes += end - start;
    for (const child of this.#children) bytes += await child.sizeOf(start, end, most - bytes);
    return bytes;
  }

  async slice(from: number, to: number): Promise<Slice> {
    const length = to - from;
    if (DataType.isNull(this.#type)) return { nodes: [new FieldNode(length, length)], buffers: [] };
    const validity = this.#validity && (await bitsOf(this.#validity, from, to));
    const offsets = await this.#offsetsOf(from, to);
    const [start, end] = this.#below(from, to, offsets);
    const buffers = [validity ? [validity] : []];
    if (offsets) buffers.push([bytesOf(rebased(offsets))]);
    if (DataType.isBool(this.#type)) buffers.push([await bitsOf(this.#values!, from, to)]);
    else if (this.#values) buffers.push(start === end ? [] : await this.#values.take(start, end));
    const own = { nodes: [new FieldNode(length, validity ? zerosIn(validity, length) : 0)], buffers };
    return joinSlices([own, ...(await Promise.all(this.#children.map((child) => child.slice(start, end))))]);
  }

  get #offsetBytes(): number {
    return isLarge(this.#type) ? 8 : 4;
  }

  async #offsetsOf(from: number, to: number): Promise<Int32Array | BigInt64Array | undefined> {
    if (!this.#offsets) return undefined;
    const width = this.#offsetBytes;
    // An array without values need not store its one offset.
    const { buffer } =
      from === to ? new Uint8Array(width) : await this.#offsets.peek(from * width, (to + 1) * width);
    return width === 8 ? new BigInt64Array(buffer) : new Int32Array(buffer);
  }

  /** Where the values lie in the children, or else in the buffer of values. */
  #below(from: number, to: number, offsets: Int32Array | BigInt64Array | undefined): [number, number] {
    if (offsets) return [Number(offsets[0]), Number(offsets.at(-1))];
    const type = this.#type;
    const scale = DataType.isFixedSizeList(type) ? type.listSize : this.#values ? valueBytes(type) : 1;
    return [from * scale, to * scale];
  }
}

function valueBytes(type: DataType): number {
  return DataType.isInterval(type) ? 4 * 2 ** type.unit : widthOf(type);
}

function rebased(offsets: Int32Array | BigInt64Array): Int32Array | BigInt64Array {
  if (offsets instanceof Int32Array) return offsets.map((offset) => offset - offsets[0]!);
  return offsets.map((offset) => offset - offsets[0]!);
}

async function bitsOf(stream: BufferStream, from: number, to: number): Promise<Uint8Array> {
  if (from === to) return new Uint8Array();
  const bytes = await stream.peek(Math.floor(from / 8), Math.ceil(to / 8));
  const shift = from % 8;
  return shift === 0 ? bytes : bytes.map((byte, at) => (byte | ((bytes[at + 1] ?? 0) << 8)) >> shift);
}

function zerosIn(bits: Uint8Array, length: number): number {
  let zeros = length;
  for (let at = 0; at < length; at++) zeros -= (bits[at >>> 3]! >> (at & 7)) & 1;
  return zeros;
}
