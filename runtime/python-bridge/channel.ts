import type { Duplex } from "node:stream";
import type { FromPython, ToPython } from "../protocol/python-channel.ts";
import { Payload } from "./payload.ts";
import { type Extent, SharedMemory } from "./shared-memory.ts";

/** A frame is the length of its JSON (u32), its slot (i32), the length of its payload (u64), and then both. */
const PREFIX_BYTES = 16;
const INLINE = -1;

export type Receiver = (message: FromPython, payload: Uint8Array) => void;

/** Frames to and from Python. The messages of one turn of the event loop share a frame. */
export class Channel {
  /** A message's attachments are added here before it is posted. */
  payload = new Payload();
  readonly #socket: Duplex;
  readonly #receive: Receiver;
  #messages: ToPython[] = [];
  #memory: SharedMemory | undefined;
  #reader = this.#readFrames();
  #target = this.#reader.next().value;
  #filled = 0;

  constructor(socket: Duplex, receive: Receiver, onDamage: (error: unknown) => void) {
    this.#socket = socket;
    this.#receive = receive;
    // A broken socket means that the process has died, and its exit tells more.
    socket.on("error", () => {});
    socket.on("data", (chunk: Buffer) => {
      try {
        this.#fill(chunk);
      } catch (error) {
        this.close();
        onDamage(error);
      }
    });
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
    this.#socket.cork();
    for (const part of slot === INLINE ? [head, ...payload.parts] : [head]) this.#socket.write(part);
    this.#socket.uncork();
  }

  close(): void {
    this.#socket.destroy();
    this.#memory?.close();
    this.#memory = undefined;
  }

  #fill(chunk: Buffer): void {
    for (let offset = 0; offset < chunk.length && !this.#socket.destroyed;) {
      const copied = chunk.copy(this.#target, this.#filled, offset);
      offset += copied;
      this.#filled += copied;
      while (this.#filled === this.#target.length) {
        this.#filled = 0;
        this.#target = this.#reader.next().value;
      }
    }
  }

  /** Yields each buffer that must be filled before it can go on. */
  *#readFrames(): Generator<Buffer, never> {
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
