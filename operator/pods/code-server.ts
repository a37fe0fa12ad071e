import { createHash, timingSafeEqual } from "node:crypto";
import { readdir } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { JobSpec } from "../../runtime/spec/schema/job.ts";
import { storageFor } from "../../runtime/storage/registry.ts";
import { CODE_DIR, CONFIG_MAP_DIR } from "../pod-contract.ts";
import { MAX_BUNDLE_BYTES, pack, readConfigMap, tooLarge, unpack, writeFiles } from "./code-bundle.ts";

/** Fills the driver's `CODE_DIR`, and resolves to the same files as a bundle for executors. */
export async function fetchCode({ files, url }: NonNullable<JobSpec["code"]>): Promise<Uint8Array> {
  if (url === undefined) {
    await writeFiles(files ?? (await readConfigMap(CONFIG_MAP_DIR)), CODE_DIR);
    return pack(CODE_DIR, await readdir(CODE_DIR));
  }
  const storage = storageFor(url);
  const size = (await storage.stat(url))?.size ?? 0;
  if (size > MAX_BUNDLE_BYTES) throw tooLarge(size, MAX_BUNDLE_BYTES);
  const bundle = await storage.read(url);
  await unpack(bundle, CODE_DIR);
  return bundle;
}

const digest = (text: string) => createHash("sha256").update(text).digest();

export function serveCode(
  bundle: Uint8Array,
  token: string,
  request: IncomingMessage,
  response: ServerResponse,
): void {
  const isExecutor = timingSafeEqual(digest(request.headers.authorization ?? ""), digest(`Bearer ${token}`));
  if (isExecutor) response.writeHead(200, { "content-type": "application/gzip" }).end(bundle);
  else response.writeHead(401).end();
}
