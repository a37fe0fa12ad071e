// The driver's HTTP routes for people and for Prometheus: the page's files, its stream of states, and /metrics.
import { readFile } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { isIP } from "node:net";
import { errorCode } from "../support/errors.ts";
import type { PageState } from "./page-state.ts";
import type { Registry } from "./prometheus.ts";

const HEADERS = {
  // With Trusted Types required and none allowed, the browser refuses to parse any string as markup.
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
    "require-trusted-types-for 'script'; trusted-types 'none'",
  "x-content-type-options": "nosniff",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
};
const ASSET_TYPES: Record<string, string> = {
  html: "text/html; charset=utf-8",
  css: "text/css; charset=utf-8",
  js: "text/javascript; charset=utf-8",
  svg: "image/svg+xml",
};
const ASSET_PATH = /^\/([a-z-]{1,32}\.(html|css|js|svg))$/;
export const MAX_VIEWERS = 32;

export interface Site {
  registry(): Promise<Registry>;
  pageState(): PageState;
  viewers: Viewers;
}

/** `site` is missing until the driver has started. */
export async function route(request: IncomingMessage, response: ServerResponse, site?: Site): Promise<void> {
  const { method, headers, socket } = request;
  const path = (request.url ?? "/").split("?")[0]!;
  const denial = checkAccess({ method, path, host: headers.host, localAddress: socket.localAddress });
  if (denial) return replyText(response, denial.status, denial.message);
  if (path !== "/metrics" && path !== "/events")
    return replyAsset(response, path === "/" ? "/index.html" : path);
  if (!site) return replyText(response, 503, "The driver is starting.");
  if (path === "/metrics") {
    const registry = await site.registry();
    return reply(response, 200, registry.contentType, await registry.metrics());
  }
  if (site.viewers.size >= MAX_VIEWERS)
    return replyText(response, 429, `${MAX_VIEWERS} pages are open already.`);
  const state = site.pageState();
  response.writeHead(200, { ...HEADERS, "content-type": "text/event-stream", connection: "close" });
  if (method === "HEAD") response.end();
  else site.viewers.add(response, state);
}

async function replyAsset(response: ServerResponse, path: string): Promise<void> {
  const [, name, extension] = ASSET_PATH.exec(path) ?? [];
  const body =
    name &&
    (await readFile(new URL(`page/${name}`, import.meta.url)).catch((error: unknown) => {
      if (errorCode(error) !== "ENOENT") throw error;
    }));
  if (body) reply(response, 200, ASSET_TYPES[extension!]!, body);
  else replyText(response, 404, "Not found. The page is at / and the metrics are at /metrics.");
}

export function replyText(response: ServerResponse, status: number, message: string): void {
  reply(response, status, "text/plain; charset=utf-8", `${message}\n`);
}

function reply(response: ServerResponse, status: number, contentType: string, body: string | Buffer): void {
  response.writeHead(status, { ...HEADERS, "content-type": contentType, allow: "GET, HEAD" }).end(body);
}

interface AccessRequest {
  method: string | undefined;
  path: string;
  /** The `Host` header. */
  host: string | undefined;
  /** The address of ours that the connection came to. */
  localAddress: string | undefined;
}

interface Denial {
  status: number;
  message: string;
}

/**
 * Anyone who can reach the port may scrape it. The page shows file names and errors and has no login, so it
 * is served on loopback alone: on a cluster, that takes the right to forward a port.
 */
export function checkAccess({ method, path, host, localAddress }: AccessRequest): Denial | undefined {
  if (method !== "GET" && method !== "HEAD") return { status: 405, message: "This server is read-only." };
  if (!isLoopback(localAddress)) {
    if (path === "/metrics") return undefined;
    return {
      status: 403,
      message: "The page is served on loopback only. Reach it with kubectl port-forward.",
    };
  }
  // A web site can point its own name at 127.0.0.1, and then read what is served under that name.
  if (!isLocalName(host)) return { status: 403, message: "Unknown host name. Use localhost or 127.0.0.1." };
  return undefined;
}

function isLoopback(address = ""): boolean {
  return address === "::1" || /^(::ffff:)?127\./.test(address);
}

function isLocalName(host = ""): boolean {
  const name = host.replace(/:\d*$/, "").replace(/^\[(.*)\]$/, "$1");
  return name.toLowerCase() === "localhost" || isIP(name) !== 0;
}

/** The open pages. States are pushed to them, so that they see the end of a job whose driver then exits. */
export class Viewers {
  readonly #responses = new Set<ServerResponse>();

  get size(): number {
    return this.#responses.size;
  }

  add(response: ServerResponse, state: PageState): void {
    this.#responses.add(response);
    response.on("close", () => this.#responses.delete(response));
    this.broadcast(state, [response]);
  }

  broadcast(state: PageState, responses: Iterable<ServerResponse> = this.#responses): void {
    const event = `data: ${JSON.stringify(state)}\n\n`;
    for (const response of responses) {
      if (response.writableEnded) continue;
      if (state.last) response.end(event);
      // Each state is whole, so a slow reader misses some instead of having them pile up here.
      else if (!response.writableNeedDrain) response.write(event);
    }
  }

  close(): void {
    for (const response of this.#responses) response.end();
    this.#responses.clear();
  }
}
