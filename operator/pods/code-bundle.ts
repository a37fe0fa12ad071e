// A job's code on a cluster. The driver gets it from the manifest, a ConfigMap or a bucket, and serves it to the
// executors as one gzipped tar.
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { JobSpec } from "../../runtime/spec/schema/job.ts";
import { storageFor } from "../../runtime/storage/registry.ts";
import { isInside } from "../../runtime/storage/url.ts";
import { InvalidJobError, JobError, messageOf } from "../../runtime/support/errors.ts";
import { isSameSecret } from "../../runtime/support/secrets.ts";
import { formatBytes, MiB } from "../../runtime/support/units.ts";

export const MAX_BUNDLE_BYTES = 64 * MiB;
const MAX_UNPACKED_BYTES = 8 * MAX_BUNDLE_BYTES;

/** A gzipped tar of these paths below `folder`. Links are replaced by what they point to. */
export async function pack(folder: string, paths: string[]): Promise<Buffer> {
  const { Pack } = await import("tar");
  const archive = new Pack({ cwd: folder, gzip: true, portable: true, follow: true, strict: true });
  for (const path of paths) archive.add(path);
  return buffer(archive.end());
}

/** Takes files and folders only, and nothing that would land outside `folder`. */
export async function unpack(bundle: Uint8Array, folder: string): Promise<void> {
  const { extract } = await import("tar");
  let bytes = 0;
  const filter = (_: string, entry: { size: number; type?: string }) =>
    (bytes += entry.size) <= MAX_UNPACKED_BYTES && (entry.type === "File" || entry.type === "Directory");
  try {
    // The folder is a volume's root, whose times and mode are not ours to set.
    await pipeline(Readable.from([bundle]), extract({ cwd: folder, strict: true, noMtime: true, filter }));
  } catch (error) {
    throw new JobError("InvalidBundle", `spec.code.url is not a usable .tar.gz: ${messageOf(error)}`);
  }
  if (bytes > MAX_UNPACKED_BYTES) throw tooLarge(bytes, MAX_UNPACKED_BYTES);
}

export function tooLarge(bytes: number, limit: number): InvalidJobError {
  return new InvalidJobError(
    "BundleTooLarge",
    `The job's code takes ${formatBytes(bytes)}, and the limit is ${formatBytes(limit)}. ` +
      "Keep models and data in a bucket, and packages in the image.",
  );
}

export async function writeFiles(files: Record<string, string | Uint8Array>, folder: string): Promise<void> {
  for (const [name, content] of Object.entries(files)) {
    const path = join(folder, name);
    if (!isInside(folder, path)) {
      throw new InvalidJobError("InvalidSpec", `spec.code.files: "${name}" leads out of the code's folder.`);
    }
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, content);
  }
}

/** The keys of a mounted ConfigMap, without the kubelet's own `..data` entries. */
export async function readConfigMap(folder: string): Promise<Record<string, Uint8Array>> {
  const names = (await readdir(folder)).filter((name) => !name.startsWith(".."));
  return Object.fromEntries(
    await Promise.all(names.map(async (name) => [name, await readFile(join(folder, name))])),
  );
}

/** Fills `codeDir`, and resolves to the same files as a bundle for executors. */
export async function fetchCode(
  { files, url }: NonNullable<JobSpec["code"]>,
  { codeDir, configMapDir }: { codeDir: string; configMapDir: string },
): Promise<Uint8Array> {
  if (url === undefined) {
    await writeFiles(files ?? (await readConfigMap(configMapDir)), codeDir);
    return pack(codeDir, await readdir(codeDir));
  }
  const storage = storageFor(url);
  const size = (await storage.stat(url))?.size ?? 0;
  if (size > MAX_BUNDLE_BYTES) throw tooLarge(size, MAX_BUNDLE_BYTES);
  const bundle = await storage.read(url);
  await unpack(bundle, codeDir);
  return bundle;
}

export function serveCode(
  bundle: Uint8Array,
  token: string,
  request: IncomingMessage,
  response: ServerResponse,
): void {
  const isExecutor = isSameSecret(request.headers.authorization, `Bearer ${token}`);
  if (isExecutor) response.writeHead(200, { "content-type": "application/gzip" }).end(bundle);
  else response.writeHead(401).end();
}
