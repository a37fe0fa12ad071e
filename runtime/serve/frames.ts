import type { Socket } from "node:net";

/** A frame is the lengths of its two parts as little-endian 32-bit numbers, a JSON message, and a body. */
const PREFIX_BYTES = 8;

export function writeFrame(socket: Socket, message: object, body: Uint8Array[] = []): void {
  if (!socket.writable) return;
  const text = JSON.stringify(message);
  const head = Buffer.allocUnsafe(PREFIX_BYTES + Buffer.byteLength(text));
  head.writeUInt32LE(head.write(text, PREFIX_BYTES), 0);
  head.writeUInt32LE(
    body.reduce((bytes, piece) => bytes + piece.length, 0),
    4,
  );
  socket.cork();
  for (const piece of [head, ...body]) socket.write(piece);
  socket.uncork();
}

/** Calls back with each frame. Anything malformed, or larger than `maxBytes()`, ends the connection. */
export function readFrames(
  socket: Socket,
  maxBytes: () => number,
  onFrame: (message: unknown, body: Uint8Array) => void,
): void {
  const prefix = Buffer.alloc(PREFIX_BYTES);
  let parts = [prefix];
  let [part, filled] = [0, 0];

  function finishPart(): void {
    if (part === 0) {
      const [text, body] = [prefix.readUInt32LE(0), prefix.readUInt32LE(4)];
      if (text + body > maxBytes()) throw new Error(`A frame of ${text + body} bytes is too large.`);
      // A body of its own is aligned, so Arrow reads it in place.
      parts = [prefix, Buffer.allocUnsafe(text), Buffer.allocUnsafeSlow(body)];
    }
    [part, filled] = [(part + 1) % 3, 0];
    if (part === 0) onFrame(JSON.parse(parts[1]!.toString()), parts[2]!);
  }

  socket.on("data", (data: Buffer) => {
    try {
      for (let at = 0; at < data.length && !socket.destroyed;) {
        const copied = data.copy(parts[part]!, filled, at);
        at += copied;
        filled += copied;
        while (filled === parts[part]!.length) finishPart();
      }
    } catch (error) {
      socket.destroy(error as Error);
    }
  });
}
