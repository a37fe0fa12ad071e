import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { z } from "zod";
import { isSameSecret } from "../../support/secrets.ts";
import { MiB } from "../../support/units.ts";
import { readFrames, writeFrame } from "../frames.ts";
import { type ConsumerMessage, SERVE_VERSION, type ServerMessage } from "../protocol.ts";

const MAX_HELLO_BYTES = 1024;
/** Receipts for three shuffle windows of the largest size. */
const MAX_JOIN_BYTES = 500 * MiB;
const HELLO_MS = 30_000;

const whole = z.int().min(0);
const place = z.object({ epoch: whole, rows: whole });
const receipt = z.object({
  task: whole,
  runs: z.string().optional(),
  last: place.optional(),
  isEarly: z.boolean().optional(),
});
const messageSchema: z.ZodType<ConsumerMessage> = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("hello"), version: whole, key: z.string() }),
  z.object({
    kind: z.literal("join"),
    rank: whole,
    prefetch: whole,
    progress: z.object({ place, receipts: z.array(receipt) }).optional(),
  }),
  z.object({ kind: z.literal("ack"), place }),
  z.object({ kind: z.literal("stop") }),
  z.object({ kind: z.literal("pong") }),
]);

/** A connection that has authenticated with the key. */
export interface Peer {
  send(message: ServerMessage, body?: Uint8Array[]): void;
  /** Sends a last message and closes the connection. Later messages from it are ignored. */
  dismiss(message: ServerMessage): void;
}

export interface PeerHandler {
  onMessage(peer: Peer, message: ConsumerMessage): void;
  onClose(peer: Peer): void;
}

export interface Listener {
  port: number;
  key: string;
  close(): void;
}

/** Accepts consumers on a free port, and passes on the well-formed messages of those that have the key. */
export async function listen(host: string, handler: PeerHandler): Promise<Listener> {
  const key = randomBytes(32).toString("hex");
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    authenticate(socket, key, handler);
  });
  await once(server.listen(0, host), "listening");
  function close(): void {
    server.close();
    for (const socket of sockets) socket.end();
  }
  return { port: (server.address() as AddressInfo).port, key, close };
}

function authenticate(socket: Socket, key: string, handler: PeerHandler): void {
  const peer: Peer = {
    send: (message, body) => writeFrame(socket, message, body),
    dismiss(message) {
      peer.send(message);
      socket.end();
    },
  };
  const deadline = setTimeout(() => socket.destroy(), HELLO_MS).unref();
  let isAuthenticated = false;
  socket.on("close", () => isAuthenticated && handler.onClose(peer));
  readFrames(
    socket,
    () => (isAuthenticated ? MAX_JOIN_BYTES : MAX_HELLO_BYTES),
    (value) => {
      const message = messageSchema.parse(value);
      if (isAuthenticated) return socket.writable && handler.onMessage(peer, message);
      // The driver has compared versions, so a peer with another version is not a consumer of this job.
      isAuthenticated =
        message.kind === "hello" && message.version === SERVE_VERSION && isSameSecret(message.key, key);
      return isAuthenticated ? clearTimeout(deadline) : socket.destroy();
    },
  );
}
