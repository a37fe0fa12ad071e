import type { Schema } from "apache-arrow";
import type { FileBlock } from "apache-arrow/ipc/metadata/file";
import { Message, type RecordBatch as BatchHeader } from "apache-arrow/ipc/metadata/message";
import { MiB } from "../../../support/units.ts";
import { type Input, readAhead } from "../../files/input.ts";
import { ByteQueue } from "../../files/read/byte-queue.ts";
import { isSequential } from "./arrays.ts";
import { END_OF_MESSAGE, frameSchema, PREFIX_BYTES } from "./framing.ts";
import { plainBytesOf, smallBatches } from "./large-batch.ts";

export interface Limits {
  /** A batch past this size, stored or decompressed, is cut. */
  wholeBytes: number;
  cutBytes: number;
}

const LIMITS: Limits = { wholeBytes: 32 * MiB, cutBytes: 4 * MiB };
const AHEAD = { width: 16, bytes: 32 * MiB, sizeOf: (block: FileBlock) => block.bodyLength };

/** A message in a file. */
interface Stored {
  /** The prefix and the header. */
  head: Buffer;
  bodyStart: number;
  /** Absent if it is large. */
  body?: Buffer;
}

/** Some blocks of a file, as a stream of their own in which no batch is large. */
export async function* fileMessages(
  input: Input,
  schema: Schema,
  blocks: FileBlock[],
  limits = LIMITS,
): AsyncGenerator<Uint8Array> {
  yield frameSchema(schema);
  const fetched = readAhead(
    blocks,
    AHEAD,
    async ({ offset, metaDataLength, bodyLength }): Promise<Stored> => {
      const [bodyStart, isLarge] = [offset + metaDataLength, bodyLength > limits.wholeBytes];
      const bytes = await input.read(offset, bodyStart + (isLarge ? 0 : bodyLength));
      const head = bytes.subarray(0, metaDataLength);
      return { head, bodyStart, ...(!isLarge && { body: bytes.subarray(metaDataLength) }) };
    },
  );
  for await (const stored of fetched) yield* bounded(input, schema, stored, messageOf(stored.head), limits);
}

/** The same stream, but no batch is large. */
export async function* streamMessages(input: Input, limits = LIMITS): AsyncGenerator<Uint8Array> {
  let queue = new ByteQueue(input.chunks());
  let schema: Schema | undefined;
  let at = 0;
  for (let length: number; (length = (await queue.peek(PREFIX_BYTES)).readUInt32LE(4)) > 0;) {
    if (at + length > input.size) throw new RangeError("a header runs past the end of the file");
    const head = await queue.read(PREFIX_BYTES + length);
    const message = messageOf(head);
    const stored: Stored = { head, bodyStart: at + head.length };
    at = stored.bodyStart + message.bodyLength;
    if (message.bodyLength <= limits.wholeBytes) stored.body = await queue.read(message.bodyLength);
    else queue = new ByteQueue(input.chunks(at));
    if (message.isSchema()) schema = message.header();
    if (!schema) throw new RangeError("it does not start with a schema");
    yield* bounded(input, schema, stored, message, limits);
  }
  if (at + PREFIX_BYTES < input.size) throw new RangeError("more data follows the end of the stream");
}

/** Before Arrow 0.15, the prefix had no marker. */
function messageOf(head: Buffer): Message {
  return Message.decode(head.subarray(head.readInt32LE() === -1 ? PREFIX_BYTES : PREFIX_BYTES / 2));
}

async function* bounded(
  input: Input,
  schema: Schema,
  { head, bodyStart, body }: Stored,
  message: Message,
  limits: Limits,
): AsyncGenerator<Uint8Array> {
  const header: BatchHeader | undefined = message.isRecordBatch() ? message.header() : undefined;
  const isLarge = header && (!body || plainBytesOf(header, body) > limits.wholeBytes);
  if (!isLarge || !schema.fields.every(isSequential)) {
    yield head;
    yield body ?? (await input.read(bodyStart, bodyStart + message.bodyLength));
    return yield END_OF_MESSAGE;
  }
  const chunksOf = (start: number, end: number) =>
    body
      ? [body.subarray(start, end)].values()
      : input.chunks(bodyStart + start, bodyStart + end, (end - start) / message.bodyLength);
  yield* smallBatches(schema, header, chunksOf, limits.cutBytes);
}
