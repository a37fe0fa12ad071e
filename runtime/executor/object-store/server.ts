import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { copyInto, type Reader, writePieces } from "../../protocol/framing.ts";
import { decodeRequest, encodeReply, REFUSED, REQUEST_BYTES } from "../../protocol/object-store.ts";
import { MiB } from "../../support/units.ts";
import type { Blocks, Memory } from "./memory.ts";

/** A connection must send a signed request within this time. A worker may be in a long blocking call between connecting and asking. */
const FIRST_REQUEST_MS = 60_000;
const KEEP_ALIVE_MS = 30_000;
/** Takes the bytes of partitions that are refused. */
const DISCARD = Buffer.allocUnsafeSlow(MiB);

/** The partitions that a server offers. */
export interface ServedPartitions {
  readonly memory: Memory;
  find(name: string): Blocks | undefined;
  wants(name: string): boolean;
  /** Takes a reference to the blocks. */
  keep(name: string, blocks: Blocks): void;
}

/** Takes partitions from an executor's workers, and gives them to any worker of the job. */
export class ObjectStoreServer {
  readonly #store: ServedPartitions;
  readonly #key: string;
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer({ noDelay: true }, (socket) => this.#accept(socket));

  constructor(store: ServedPartitions, key: string) {
    this.#store = store;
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

  #accept(socket: Socket): void {
    const unsigned = setTimeout(() => socket.destroy(), FIRST_REQUEST_MS).unref();
    const reader = this.#serve(socket, () => clearTimeout(unsigned));
    copyInto(reader, socket.setKeepAlive(true, KEEP_ALIVE_MS));
    this.#sockets.add(socket);
    socket.on("error", () => {});
    socket.on("close", () => {
      clearTimeout(unsigned);
      this.#sockets.delete(socket);
      (reader as Generator).return(undefined);
    });
  }

  *#serve(socket: Socket, onSigned: () => void): Reader {
    const header = Buffer.alloc(REQUEST_BYTES);
    for (;;) {
      yield header;
      const request = decodeRequest(header, this.#key);
      if (!request) throw new Error("The request is not signed with the key.");
      onSigned();
      if (request.operation === "get") this.#give(socket, request.name);
      else socket.write(encodeReply(yield* this.#take(request.name, request.size)));
    }
  }

  #give(socket: Socket, name: string): void {
    const blocks = this.#store.find(name);
    if (!blocks) return void socket.write(encodeReply(REFUSED));
    blocks.references++;
    writePieces(socket, [encodeReply(blocks.size), ...blocks.pieces], () =>
      this.#store.memory.release(blocks),
    );
  }

  *#take(name: string, size: number): Generator<Uint8Array, number, void> {
    const store = this.#store;
    const blocks = store.wants(name) ? store.memory.take(size) : undefined;
    if (!blocks) {
      for (let left = size; left > 0; left -= DISCARD.length) yield DISCARD.subarray(0, left);
      return REFUSED;
    }
    try {
      yield* blocks.pieces;
      if (!store.wants(name)) return REFUSED;
      store.keep(name, blocks);
      return size;
    } finally {
      store.memory.release(blocks);
    }
  }
}
