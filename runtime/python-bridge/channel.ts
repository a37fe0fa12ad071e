import type { Duplex } from "node:stream";
import { copyInto, type Reader, writePieces } from "../protocol/framing.ts";
import type { FromPython, ToPython } from "../protocol/python-channel.ts";
import { MiB } from "../support/units.ts";
import { type Extent, SharedMemory } from "./shared-memory.ts";

/** A frame is the length of its JSON (u32), its slot (i32), the length of its payload (u64), and then both. */
const PREFIX_BYTES = 16;
const INLINE = -1;
const ALIGNMENT = 64;
const PADDING = new Uint8Array(ALIGNMENT);

export type Receiver = (message: FromPython, payload: Uint8Array) => void;

/** Frames to and from Python. The messages of one turn of the event loop share a frame. */
export class Channel {
  /** A message's attachments are added here before it is posted. */
  payload = new Payload();
  readonly #socket: Duplex;
  readonly #receive: Receiver;
  #messages: ToPython[] = [];
  #memory: SharedMemory | undefined;

  constructor(socket: Duplex, receive: Receiver, onDamage: (error: unknown) => void) {
    this.#socket = socket;
    this.#receive = receive;
    // A broken socket means that the process has died, and its exit tells more.
    socket.on("error", () => {});
    copyInto(this.#readFrames(), socket, onDamage);
  }

  share(path: string, name: string): void {
    this.#memory = SharedMemory.open(path, name);
  }

  post(message: ToPython, maxMessages = Infinity): void {
    this.#messages.push(message);
    if (this.payload.isLarge || this.#messages.length >= maxMessages) this.flush();
    else if (this.#messages.length === 1) setImmediate(() => this.flush());
  }

  flush(): void {
    if (this.#messages.length === 0) return;
    const { payload } = this;
    const text = JSON.stringify({ free: this.#memory?.takeFreed() ?? [], messages: this.#messages });
    this.#messages = [];
    this.payload = new Payload();
    if (this.#socket.destroyed) return;

    const slot = this.#memory?.write(payload) ?? INLINE;
    const head = Buffer.allocUnsafe(PREFIX_BYTES + Buffer.byteLength(text));
    head.writeUInt32LE(head.write(text, PREFIX_BYTES), 0);
    head.writeInt32LE(slot, 4);
    head.writeBigUInt64LE(BigInt(payload.size), 8);
    writePieces(this.#socket, slot === INLINE ? [head, ...payload.parts] : [head]);
  }

  close(): void {
    this.#socket.destroy();
    this.#memory?.close();
    this.#memory = undefined;
  }

  *#readFrames(): Reader {
    const prefix = Buffer.alloc(PREFIX_BYTES);
    for (;;) {
      yield prefix;
      const slot = prefix.readInt32LE(4);
      const size = Number(prefix.readBigUInt64LE(8));
      const text = Buffer.allocUnsafe(prefix.readUInt32LE(0));
      yield text;
      const frame = JSON.parse(text.toString()) as {
        free: number[];
        extents: Extent[];
        messages: FromPython[];
      };
      const payload =
        slot === INLINE ? Buffer.allocUnsafeSlow(size) : this.#memory!.read(slot, size, frame.extents);
      if (slot === INLINE) yield payload;
      this.#memory?.reclaim(frame.free);
      for (const message of frame.messages) this.#receive(message, payload);
    }
  }
}

/** The bytes that travel beside a frame's JSON. Nothing is copied until the frame is written. */
export class Payload {
  readonly parts: Uint8Array[] = [];
  size = 0;
  /** Roughly the size of the JSON. */
  textSize = 0;

  /** Adds `pieces` as one run of bytes, aligned for any type of array. */
  add(pieces: Uint8Array[]): { at: number; size: number } {
    this.#append(PADDING.subarray(0, (ALIGNMENT - (this.size % ALIGNMENT)) % ALIGNMENT));
    const at = this.size;
    for (const piece of pieces) this.#append(piece);
    return { at, size: this.size - at };
  }

  get bytes(): number {
    return this.size + this.textSize;
  }

  get isLarge(): boolean {
    return this.bytes >= MiB;
  }

  #append(part: Uint8Array): void {
    if (part.length === 0) return;
    this.parts.push(part);
    this.size += part.length;
  }
}
