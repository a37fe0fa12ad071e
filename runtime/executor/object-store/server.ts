import { once } from "node:events";
import { type AddressInfo, createServer, type OnReadOpts, Socket } from "node:net";
import {
  decodeRequest,
  encodeReply,
  type Reader,
  readInto,
  REFUSED,
  REQUEST_BYTES,
} from "../../protocol/object-store.ts";
import { MiB } from "../../support/units.ts";
import type { Blocks, Memory } from "./memory.ts";

/** A worker may be in a long blocking call between connecting and asking. */
const STRANGER_MS = 60_000;
const KEEP_ALIVE_MS = 30_000;
/** Takes the bytes of partitions for which there is no room. */
const DISCARD = Buffer.allocUnsafeSlow(MiB);

/** The partitions that a server offers. */
export interface Shelf {
  readonly memory: Memory;
  find(name: string): Blocks | undefined;
  wants(name: string): boolean;
  /** The shelf becomes a user of the blocks. */
  keep(name: string, blocks: Blocks): void;
}

/** Takes partitions from an executor's workers, and gives them to any worker of the job. */
export class PartitionServer {
  readonly #shelf: Shelf;
  readonly #key: string;
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer({ pauseOnConnect: true, noDelay: true }, (socket) => this.#accept(socket));

  constructor(shelf: Shelf, key: string) {
    this.#shelf = shelf;
    this.#key = key;
  }

  /** Listens on any free port, and gives `host:port`. */
  async listen(host: string): Promise<string> {
    await once(this.#server.listen(0, host), "listening");
    // A connection that could not be accepted fails at its other end.
    this.#server.on("error", () => {});
    return `${host}:${(this.#server.address() as AddressInfo).port}`;
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #accept(accepted: Socket): void {
    const reader = this.#serve(
      () => socket,
      () => clearTimeout(stranger),
    );
    const socket = withReader(accepted, readInto(reader)).setKeepAlive(true, KEEP_ALIVE_MS);
    const stranger = setTimeout(() => socket.destroy(), STRANGER_MS).unref();
    this.#sockets.add(socket);
    socket.on("error", () => {});
    socket.on("close", () => {
      clearTimeout(stranger);
      this.#sockets.delete(socket);
      (reader as Generator).return(undefined);
    });
  }

  *#serve(socket: () => Socket, onKnown: () => void): Reader {
    const header = Buffer.alloc(REQUEST_BYTES);
    for (;;) {
      yield header;
      const request = decodeRequest(header, this.#key);
      if (!request) {
        socket().destroy();
        continue;
      }
      onKnown();
      if (request.operation === "get") this.#give(socket(), request.name);
      else socket().write(encodeReply(yield* this.#take(request.name, request.size)));
    }
  }

  #give(socket: Socket, name: string): void {
    const blocks = this.#shelf.find(name);
    if (!blocks) return void socket.write(encodeReply(REFUSED));
    const pieces = [encodeReply(blocks.size), ...blocks.pieces];
    const last = pieces.pop()!;
    blocks.users++;
    socket.cork();
    for (const piece of pieces) socket.write(piece);
    socket.write(last, () => this.#shelf.memory.release(blocks));
    socket.uncork();
  }

  *#take(name: string, size: number): Generator<Uint8Array, number, void> {
    const shelf = this.#shelf;
    const blocks = shelf.wants(name) ? shelf.memory.take(size) : undefined;
    if (!blocks) {
      for (let left = size; left > 0; left -= DISCARD.length) yield DISCARD.subarray(0, left);
      return REFUSED;
    }
    try {
      yield* blocks.pieces;
      if (!shelf.wants(name)) return REFUSED;
      shelf.keep(name, blocks);
      return size;
    } finally {
      shelf.memory.release(blocks);
    }
  }
}

/** Node offers `onread` only to a socket's maker, so the accepted connection moves to a socket of our own. */
function withReader(accepted: Socket, onread: OnReadOpts): Socket {
  const options = { handle: Reflect.get(accepted, "_handle") as unknown, onread };
  Reflect.set(accepted, "_handle", null);
  accepted.destroy();
  return new Socket(options).resume();
}
