import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { z } from "zod";
import { MiB } from "../../support/units.ts";
import { readFrames, writeFrame } from "../frames.ts";
import { type ConsumerMessage, type HubMessage, SERVE_VERSION } from "../protocol.ts";
import { isSameSecret } from "./secret.ts";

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

/** A connection that has given the key. */
export interface Peer {
  send(message: HubMessage, body?: Uint8Array[]): void;
  /** Sends a last message. Nothing more is heard from it. */
  dismiss(message: HubMessage): void;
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

/** Accepts consumers on a free port, and passes on what those with the key say, if it is well formed. */
export async function listen(host: string, handler: PeerHandler): Promise<Listener> {
  const key = randomBytes(32).toString("hex");
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    admit(socket, key, handler);
  });
  await once(server.listen(0, host), "listening");
  function close(): void {
    server.close();
    for (const socket of sockets) socket.end();
  }
  return { port: (server.address() as AddressInfo).port, key, close };
}

function admit(socket: Socket, key: string, handler: PeerHandler): void {
  const peer: Peer = {
    send: (message, body) => writeFrame(socket, message, body),
    dismiss(message) {
      peer.send(message);
      socket.end();
    },
  };
  const deadline = setTimeout(() => socket.destroy(), HELLO_MS).unref();
  let isAdmitted = false;
  socket.on("close", () => isAdmitted && handler.onClose(peer));
  readFrames(
    socket,
    () => (isAdmitted ? MAX_JOIN_BYTES : MAX_HELLO_BYTES),
    (value) => {
      const message = messageSchema.parse(value);
      if (isAdmitted) return socket.writable && handler.onMessage(peer, message);
      // The driver has compared versions, so a mismatch here is no consumer of ours.
      isAdmitted =
        message.kind === "hello" && message.version === SERVE_VERSION && isSameSecret(message.key, key);
      return isAdmitted ? clearTimeout(deadline) : socket.destroy();
    },
  );
}
