import type { Schema } from "apache-arrow";
import { BufferRegion, Message, RecordBatch as BatchHeader } from "apache-arrow/ipc/metadata/message";
import { totalLength } from "../../../storage/bytes.ts";
import type { Chunks } from "../../files/read/byte-queue.ts";
import { ArrayStream, joinSlices, type Slice } from "./arrays.ts";
import { BufferStream, SIZE_PREFIX_BYTES } from "./buffers.ts";
import { END_OF_MESSAGE, frameMessage } from "./framing.ts";

// pyarrow puts 65,536 rows in a batch of a Feather file, which for images is gigabytes, and the library reads a batch
// whole. So each buffer of a large one is read as a stream, and its rows are framed again as small batches.

const FIRST_ROWS = 1024;
const PADDING = new Uint8Array(8);

/** What the batch takes once it is decompressed. */
export function plainBytesOf({ compression, buffers }: BatchHeader, body: Buffer): number {
  if (!compression) return body.length;
  return buffers.reduce((sum, { offset, length }) => {
    return sum + (length < SIZE_PREFIX_BYTES ? 0 : Math.max(length, Number(body.readBigInt64LE(offset))));
  }, 0);
}

/** Messages of at most `most` bytes of rows, or of one row. `chunksOf` reads a range of the batch's body. */
export async function* smallBatches(
  schema: Schema,
  header: BatchHeader,
  chunksOf: (start: number, end: number) => Chunks,
  most: number,
): AsyncGenerator<Uint8Array> {
  const buffers = header.buffers.map(
    ({ offset, length }) => new BufferStream(chunksOf(offset, offset + length), header.compression?.type),
  );
  const parts = { nextNode: takerOf(header.nodes), nextBuffer: takerOf(buffers) };
  const columns = schema.fields.map((field) => new ArrayStream(field, parts));
  const sizeOf = async (from: number, to: number) => {
    const sizes = await Promise.all(columns.map((column) => column.sizeOf(from, to, most)));
    return sizes.reduce((sum, size) => sum + size, 1);
  };
  // Aiming a little low spares most batches a second try.
  const fitting = (rows: number, bytes: number) => Math.max(1, Math.floor((0.9 * rows * most) / bytes));
  try {
    for (let [from, rows] = [0, FIRST_ROWS]; from < header.length;) {
      rows = Math.min(rows, header.length - from);
      const bytes = await sizeOf(from, from + rows);
      if (bytes <= most || rows === 1) {
        yield* frameSlice(
          joinSlices(await Promise.all(columns.map((one) => one.slice(from, from + rows)))),
          rows,
        );
        from += rows;
      }
      rows = fitting(rows, bytes);
    }
  } finally {
    for (const buffer of buffers) await buffer.close();
  }
}

function takerOf<T>(items: T[]): () => T {
  let at = 0;
  return () => {
    if (at === items.length) throw new RangeError("a batch has fewer arrays than its schema");
    return items[at++]!;
  };
}

function frameSlice({ nodes, buffers }: Slice, rows: number): Uint8Array[] {
  const regions: BufferRegion[] = [];
  let size = 0;
  const body = buffers.flatMap((pieces) => {
    const length = totalLength(pieces);
    const padding = PADDING.subarray(0, -length & 7);
    regions.push(new BufferRegion(size, length));
    size += length + padding.length;
    return [...pieces, padding];
  });
  return [
    frameMessage(Message.from(new BatchHeader(rows, nodes, regions, null), size)),
    Buffer.concat(body),
    END_OF_MESSAGE,
  ];
}
