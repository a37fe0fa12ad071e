import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { request as httpsRequest } from "node:https";
import type { AddressInfo } from "node:net";
import { KubeConfig } from "@kubernetes/client-node";
import { kubeConfigConnection } from "../../../operator/api/client.ts";
import { config } from "./cluster.ts";

export interface ProxyHooks {
  /** Return true to have answered the request yourself. */
  intercept?(request: IncomingMessage, response: ServerResponse): boolean;
  /** Called when the API server has answered, before the client hears of it. */
  onAnswer?(request: IncomingMessage, code: number): void;
}

/** Stands between an operator and the real API server, on loopback. */
export async function startApiProxy(hooks: ProxyHooks = {}) {
  const upstream = kubeConfigConnection(config);
  const credentials = await upstream.credentials();
  const server = createServer((request, response) => {
    if (hooks.intercept?.(request, response)) return;
    const { host: _, ...headers } = request.headers;
    const options = {
      ...credentials,
      method: request.method,
      headers: Object.assign(headers, credentials.headers),
    };
    const forwarded = httpsRequest(upstream.server + request.url, options, (answer) => {
      hooks.onAnswer?.(request, answer.statusCode!);
      response.writeHead(answer.statusCode!, answer.headers).flushHeaders();
      answer.on("error", () => response.destroy()).pipe(response);
    });
    forwarded.on("error", () => response.destroy());
    response.on("close", () => forwarded.destroy());
    request.pipe(forwarded);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const proxied = new KubeConfig();
  const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  proxied.loadFromClusterAndUser({ name: "proxy", server: address, skipTLSVerify: true }, { name: "proxy" });
  return {
    config: proxied,
    resetConnections: () => server.closeAllConnections(),
    close: () => server.close().closeAllConnections(),
  };
}
