import { CompressionType } from "apache-arrow";
import lz4 from "lz4js";
import { KiB } from "../../../support/units.ts";
import { ByteQueue, type Chunks } from "../../files/read/byte-queue.ts";
import { decompress } from "../../files/text/decompress.ts";

/** In a compressed batch, each buffer starts with its plain size, or with -1 if it was left as it is. */
export const SIZE_PREFIX_BYTES = 8;
const LZ4 = {
  magic: 0x184d2204,
  blockChecksums: 16,
  contentSize: 8,
  dictionary: 1,
  history: 64 * KiB,
} as const;

/** One buffer of a record batch, read from its start towards its end. */
export class BufferStream {
  readonly #chunks: AsyncGenerator<Buffer>;
  readonly #queue: ByteQueue;
  #at = 0;

  constructor(stored: Chunks, compression: CompressionType | undefined) {
    this.#chunks = plainChunks(new ByteQueue(stored), compression);
    this.#queue = new ByteQueue(this.#chunks);
  }

  /** A copy that is aligned for any type. What lies before `start` cannot be read again. */
  async peek(start: number, end: number): Promise<Uint8Array> {
    await this.#seek(start, end);
    return new Uint8Array(await this.#queue.peek(end - start));
  }

  /** What lies before `end` cannot be read again. */
  async take(start: number, end: number): Promise<Uint8Array[]> {
    await this.#seek(start, end);
    this.#at = end;
    return this.#queue.take(end - start);
  }

  async close(): Promise<void> {
    await this.#chunks.return(undefined);
  }

  async #seek(start: number, end: number): Promise<void> {
    if (start < this.#at || end < start) throw new RangeError("its offsets are out of order");
    await this.#queue.skip(start - this.#at);
    this.#at = start;
  }
}

async function* plainChunks(
  stored: ByteQueue,
  compression: CompressionType | undefined,
): AsyncGenerator<Buffer> {
  const isPlain = compression === undefined || (await stored.read(SIZE_PREFIX_BYTES)).readBigInt64LE() < 0;
  if (isPlain) yield* stored.rest();
  else yield* compression === CompressionType.ZSTD ? decompress(stored.rest(), "zstd") : lz4Frame(stored);
}

/** The library takes only whole frames. A block may refer to the 64 KiB before it. */
async function* lz4Frame(stored: ByteQueue): AsyncGenerator<Buffer> {
  const head = await stored.read(6);
  if (head.readUInt32LE() !== LZ4.magic) throw new RangeError("its LZ4 data is damaged");
  const [flags, blockBytes] = [head[4]!, 2 ** (8 + 2 * ((head[5]! >> 4) & 7))];
  await stored.skip(1 + (flags & LZ4.contentSize ? 8 : 0) + (flags & LZ4.dictionary ? 4 : 0));
  const window = Buffer.alloc(LZ4.history + blockBytes);
  for (let size: number; (size = (await stored.read(4)).readInt32LE()) !== 0;) {
    const block = await stored.read(size & 0x7fffffff);
    if (flags & LZ4.blockChecksums) await stored.skip(4);
    const end =
      size < 0
        ? LZ4.history + block.copy(window, LZ4.history)
        : lz4.decompressBlock(block, window, 0, block.length, LZ4.history);
    yield size < 0 ? block : Buffer.from(window.subarray(LZ4.history, end));
    window.copyWithin(0, end - LZ4.history, end);
  }
}
