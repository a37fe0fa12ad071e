import { Agent, type ClientRequestArgs } from "node:http";
import { connect, type Socket, type TcpNetConnectOpts } from "node:net";
import { MiB } from "../../support/units.ts";

/**
 * Reads sockets a mebibyte at a time into one buffer, where Node allocates 64 KiB for each read. Sharing
 * it is safe: the HTTP parser copies what it keeps before the callback returns.
 */
export class LargeReadAgent extends Agent {
  readonly #buffer = Buffer.allocUnsafeSlow(MiB);

  override createConnection(options: ClientRequestArgs): Socket {
    const buffer = this.#buffer;
    const callback = (length: number) => {
      socket.emit("data", buffer.subarray(0, length));
      return true;
    };
    const socket = connect({ ...(options as TcpNetConnectOpts), onread: { buffer, callback } });
    return socket;
  }
}
