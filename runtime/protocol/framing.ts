// Reads binary messages from a socket into the memory where they will stay, and writes them without a copy.

import type { OnReadOpts } from "node:net";
import type { Duplex } from "node:stream";

/** Yields the memory that the next bytes belong in, and is resumed when that is full. */
export type Reader = Generator<Uint8Array, never, void>;

/**
 * Has the kernel copy straight to the reader's memory, where a stream would allocate for every 64 KiB. Node offers this
 * only for a socket that dials.
 */
export function readInto(reader: Reader): OnReadOpts {
  let target = reader.next().value;
  return {
    buffer: () => target,
    callback(length) {
      target = target.subarray(length);
      while (target.length === 0) target = reader.next().value;
      return true;
    },
  };
}

/** Copies what arrives on any other socket to the reader's memory. If the reader throws, the socket is destroyed. */
export function copyInto(reader: Reader, socket: Duplex, onError?: (error: unknown) => void): void {
  let target = reader.next().value;
  socket.on("data", (chunk: Buffer) => {
    try {
      for (let offset = 0; offset < chunk.length && !socket.destroyed;) {
        const copied = chunk.copy(target, 0, offset);
        offset += copied;
        target = target.subarray(copied);
        while (target.length === 0) target = reader.next().value;
      }
    } catch (error) {
      socket.destroy(error as Error);
      onError?.(error);
    }
  });
}

/** Writes the pieces with one system call. `onWritten` is called once the socket no longer needs their memory. */
export function writePieces(socket: Duplex, pieces: Uint8Array[], onWritten?: () => void): void {
  socket.cork();
  for (const [at, piece] of pieces.entries())
    socket.write(piece, at === pieces.length - 1 ? onWritten : undefined);
  socket.uncork();
}
