import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { errorCode, InvalidJobError } from "../support/errors.ts";

export const LOOPBACK = "127.0.0.1";

/** Holds a port until the driver is loaded, so that executors can be told of it before then. */
export async function reservePort(wanted: number): Promise<{ port: number; release: () => void }> {
  const server = createServer((socket) => socket.destroy());
  try {
    await once(server.listen(wanted, LOOPBACK), "listening");
  } catch (error) {
    const why = errorCode(error) === "EADDRINUSE" ? "is in use" : `cannot be opened (${errorCode(error)})`;
    throw new InvalidJobError(
      "PortUnavailable",
      `Port ${wanted} ${why}. Give another with --port, or 0 for any.`,
      { cause: error },
    );
  }
  return { port: (server.address() as AddressInfo).port, release: () => void server.close() };
}
