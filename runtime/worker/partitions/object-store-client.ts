import { connect, type Socket } from "node:net";
import { type Reader, readInto, writePieces } from "../../protocol/framing.ts";
import {
  decodeReply,
  encodeRequest,
  REFUSED,
  REPLY_BYTES,
  type Request,
} from "../../protocol/object-store.ts";
import { allocate, totalLength } from "../../storage/bytes.ts";
import { type Deferred, deferred } from "../../support/async.ts";

const STALL_SECONDS = 15;
/** Stalls are counted in timer ticks, so that a blocked event loop is not taken for a silent object store. */
const STALL_TICKS = 5;
const MAX_IDLE_CONNECTIONS = 64;
const KEEP_ALIVE_MS = 30_000;

/** A `get` gives the partition and a `put` no bytes. Undefined means that it was refused. */
type Reply = Uint8Array | undefined;

class Connection {
  readonly address: string;
  readonly socket: Socket;
  #open: { request: Request; reply: Deferred<Reply> } | undefined;

  constructor(address: string) {
    const colon = address.lastIndexOf(":");
    this.address = address;
    this.socket = connect({
      host: address.slice(0, colon),
      port: Number(address.slice(colon + 1)),
      noDelay: true,
      keepAlive: true,
      keepAliveInitialDelay: KEEP_ALIVE_MS,
      onread: readInto(this.#read()),
    });
    this.socket.on("error", (error) => this.#open?.reply.reject(error));
    this.socket.on("close", () => this.#open?.reply.reject(new Error("the connection ended")));
  }

  ask(request: Request, pieces: Uint8Array[]): Promise<Reply> {
    const reply = deferred<Reply>();
    this.#open = { request, reply };
    writePieces(this.socket, pieces);
    return reply.promise;
  }

  *#read(): Reader {
    const header = Buffer.alloc(REPLY_BYTES);
    for (;;) {
      yield header;
      const [open, size] = [this.#open, decodeReply(header)];
      if (!open || (size !== REFUSED && size !== open.request.size)) {
        this.socket.destroy(new Error("its reply made no sense"));
        continue;
      }
      const { operation, name } = open.request;
      const body = size === REFUSED ? undefined : allocate(name, operation === "get" ? size : 0);
      if (body) yield body;
      this.#open = undefined;
      open.reply.resolve(body);
    }
  }
}

/** Talks to the executors that hold partitions, over connections that it keeps. Their faults are thrown. */
export class ObjectStoreClient {
  readonly #key: string;
  readonly #stallSeconds: number;
  /** The longest unused comes first. */
  readonly #idle: Connection[] = [];

  constructor(key: string, stallSeconds = STALL_SECONDS) {
    this.#key = key;
    this.#stallSeconds = stallSeconds;
  }

  /** Gives undefined if the object store does not have it. The result starts at offset 0 of its own buffer. */
  get(address: string, name: string, size: number, signal: AbortSignal): Promise<Uint8Array | undefined> {
    return this.#ask(address, { operation: "get", name, size }, [], signal);
  }

  /** False if the object store will not take it. It has no time limit: a worker and its own executor stall together. */
  async put(address: string, name: string, pieces: Uint8Array[], signal: AbortSignal): Promise<boolean> {
    const request = { operation: "put", name, size: totalLength(pieces) } as const;
    return (await this.#ask(address, request, pieces, signal)) !== undefined;
  }

  async #ask(address: string, request: Request, body: Uint8Array[], signal: AbortSignal): Promise<Reply> {
    signal.throwIfAborted();
    const connection = this.#connectionTo(address);
    const { socket } = connection;
    const abort = () => socket.destroy();
    const stallTimer = request.operation === "get" ? this.#failOnStall(socket) : undefined;
    signal.addEventListener("abort", abort);
    try {
      const reply = await connection.ask(request, [encodeRequest(request, this.#key), ...body]);
      socket.unref();
      if (this.#idle.push(connection) > MAX_IDLE_CONNECTIONS) this.#idle.shift()!.socket.destroy();
      return reply;
    } finally {
      clearInterval(stallTimer);
      signal.removeEventListener("abort", abort);
    }
  }

  #connectionTo(address: string): Connection {
    const at = this.#idle.findLastIndex((one) => one.address === address && one.socket.writable);
    const connection = at < 0 ? new Connection(address) : this.#idle.splice(at, 1)[0]!;
    connection.socket.ref();
    return connection;
  }

  #failOnStall(socket: Socket): NodeJS.Timeout {
    let [read, quietTicks] = [socket.bytesRead, 0];
    const tick = () => {
      quietTicks = socket.bytesRead === read ? quietTicks + 1 : 0;
      read = socket.bytesRead;
      if (quietTicks >= STALL_TICKS) socket.destroy(new Error(`no data for ${this.#stallSeconds} s`));
    };
    return setInterval(tick, (this.#stallSeconds * 1000) / STALL_TICKS);
  }
}
