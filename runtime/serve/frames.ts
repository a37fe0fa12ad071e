import type { Socket } from "node:net";
import { copyInto, type Reader, writePieces } from "../protocol/framing.ts";
import { totalLength } from "../storage/bytes.ts";

/** A frame is the lengths of its two parts as little-endian 32-bit numbers, a JSON message, and a body. */
const PREFIX_BYTES = 8;

export function writeFrame(socket: Socket, message: object, body: Uint8Array[] = []): void {
  if (!socket.writable) return;
  const text = JSON.stringify(message);
  const head = Buffer.allocUnsafe(PREFIX_BYTES + Buffer.byteLength(text));
  head.writeUInt32LE(head.write(text, PREFIX_BYTES), 0);
  head.writeUInt32LE(totalLength(body), 4);
  writePieces(socket, [head, ...body]);
}

/** Calls back with each frame. Anything malformed, or larger than `maxBytes()`, ends the connection. */
export function readFrames(
  socket: Socket,
  maxBytes: () => number,
  onFrame: (message: unknown, body: Uint8Array) => void,
): void {
  function* read(): Reader {
    const prefix = Buffer.alloc(PREFIX_BYTES);
    for (;;) {
      yield prefix;
      const [textBytes, bodyBytes] = [prefix.readUInt32LE(0), prefix.readUInt32LE(4)];
      if (textBytes + bodyBytes > maxBytes())
        throw new Error(`A frame of ${textBytes + bodyBytes} bytes is too large.`);
      // A body of its own is aligned, so Arrow reads it in place.
      const [text, body] = [Buffer.allocUnsafe(textBytes), Buffer.allocUnsafeSlow(bodyBytes)];
      yield* [text, body];
      onFrame(JSON.parse(text.toString()), body);
    }
  }
  copyInto(read(), socket);
}
