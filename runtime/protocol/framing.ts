// Reads binary messages from a socket into the memory where they will stay.

import type { OnReadOpts } from "node:net";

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

/** Copies what arrives on any other socket to the reader's memory, until the socket is destroyed. */
export function copyInto(reader: Reader, socket: { readonly destroyed: boolean }): (chunk: Buffer) => void {
  let target = reader.next().value;
  return (chunk) => {
    for (let offset = 0; offset < chunk.length && !socket.destroyed;) {
      const copied = chunk.copy(target, 0, offset);
      offset += copied;
      target = target.subarray(copied);
      while (target.length === 0) target = reader.next().value;
    }
  };
}
