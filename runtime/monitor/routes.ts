import { readFile } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { errorCode } from "../support/errors.ts";
import { refusalOf } from "./access.ts";
import type { Exposition } from "./metrics.ts";
import type { PageState } from "./page-state.ts";
import { MAX_VIEWERS, type Viewers } from "./viewers.ts";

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

export interface Site {
  scrape(): Promise<Exposition>;
  pageState(): PageState;
  viewers: Viewers;
}

/** `site` is missing until the driver has started. */
export async function route(request: IncomingMessage, response: ServerResponse, site?: Site): Promise<void> {
  const { method, headers, socket } = request;
  const path = (request.url ?? "/").split("?")[0]!;
  const refusal = refusalOf({ method, path, host: headers.host, localAddress: socket.localAddress });
  if (refusal) return replyText(response, refusal.status, refusal.message);
  if (path !== "/metrics" && path !== "/events")
    return replyAsset(response, path === "/" ? "/index.html" : path);
  if (!site) return replyText(response, 503, "The driver is starting.");
  if (path === "/metrics") {
    const { contentType, text } = await site.scrape();
    return reply(response, 200, contentType, text);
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
  const body = name === undefined ? undefined : await readAsset(name);
  if (body) reply(response, 200, ASSET_TYPES[extension!]!, body);
  else replyText(response, 404, "Not found. The page is at / and the metrics are at /metrics.");
}

async function readAsset(name: string): Promise<Buffer | undefined> {
  try {
    return await readFile(new URL(`page/${name}`, import.meta.url));
  } catch (error) {
    if (errorCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

export function replyText(response: ServerResponse, status: number, message: string): void {
  reply(response, status, "text/plain; charset=utf-8", `${message}\n`);
}

function reply(response: ServerResponse, status: number, contentType: string, body: string | Buffer): void {
  response.writeHead(status, { ...HEADERS, "content-type": contentType, allow: "GET, HEAD" }).end(body);
}
