const FRAME_MAGIC = 0xfd2fb528;
const SKIPPABLE_MAGIC = 0x184d2a5;
const RLE_BLOCK = 1;

export function isZstd(head: Buffer): boolean {
  if (head.length < 4) return false;
  return head.readUInt32LE() === FRAME_MAGIC || head.readUInt32LE() >>> 4 === SKIPPABLE_MAGIC;
}

/**
 * Passes a zstd stream on in pieces that never span two frames. Node's decoder silently drops what follows
 * a frame's end in the same write, and `cat`, pzstd and log shippers all make files of many frames.
 */
export async function* zstdPieces(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let held: Buffer = Buffer.alloc(0);
  let frame: Frame | undefined;
  for await (const chunk of chunks) {
    held = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
    for (
      let next = nextPiece(held, frame);
      next && next.length <= held.length;
      next = nextPiece(held, frame)
    ) {
      if (!next.skip) yield held.subarray(0, next.length);
      held = held.subarray(next.length);
      frame = next.frame;
    }
  }
  // The decoder is the one to refuse a frame that is cut short, after it has given all that came before.
  if (held.length > 0) yield held;
}

interface Frame {
  checksumBytes: number;
}

/** The header or block that starts `bytes`, and the frame that is open after it. */
function nextPiece(bytes: Buffer, frame?: Frame): { length: number; frame?: Frame; skip?: true } | undefined {
  if (bytes.length < (frame ? 3 : 8)) return undefined;
  if (frame) {
    const header = bytes.readUIntLE(0, 3);
    const length = 3 + (((header >> 1) & 3) === RLE_BLOCK ? 1 : header >> 3);
    return header & 1 ? { length: length + frame.checksumBytes } : { length, frame };
  }
  if (!isZstd(bytes)) throw new Error("unknown frame");
  if (bytes.readUInt32LE() !== FRAME_MAGIC) return { length: 8 + bytes.readUInt32LE(4), skip: true };
  const flags = bytes[4]!;
  const single = (flags >> 5) & 1;
  const length = 6 - single + [0, 1, 2, 4][flags & 3]! + [single, 2, 4, 8][flags >> 6]!;
  return { length, frame: { checksumBytes: flags & 4 } };
}
