import { createHash, randomUUID } from "node:crypto";
import { createWriteStream, existsSync } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { errorCode, JobError, messageOf } from "../../support/errors.ts";
import { withRetries } from "../http/retry.ts";
import { withLock } from "./lock.ts";

const ATTEMPTS = 4;

export interface RemoteFile {
  name: string;
  /** Differs whenever the content may. */
  identity: string;
  open(): AsyncIterable<Uint8Array>;
}

export function cacheFolder(env: NodeJS.ProcessEnv = process.env): string {
  return env.HEADRACE_CACHE_DIR || join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "headrace");
}

/** A folder that holds all of `files`, whole. The first worker to ask fetches them while the rest wait. */
export async function cached(files: RemoteFile[], signal: AbortSignal): Promise<string> {
  const key = createHash("sha256").update(JSON.stringify(files.map((file) => file.identity)));
  const entry = join(cacheFolder(), "models", "v1", key.digest("hex").slice(0, 32));
  const folder = join(entry, "files");
  if (existsSync(folder)) return folder;
  try {
    await mkdir(entry, { recursive: true });
    await withLock(join(entry, "lock"), signal, async () => {
      if (!existsSync(folder)) await fill(entry, folder, files, signal);
    });
  } catch (error) {
    if (existsSync(folder)) return folder;
    if (!["EACCES", "EROFS", "ENOSPC", "ENOTDIR", "EPERM"].includes(errorCode(error) ?? "")) throw error;
    throw new JobError(
      "ModelUnavailable",
      `Cannot write to the model cache: ${messageOf(error)}. Set HEADRACE_CACHE_DIR to a writable folder with room.`,
    );
  }
  return folder;
}

async function fill(entry: string, folder: string, files: RemoteFile[], signal: AbortSignal): Promise<void> {
  const leftByKills = (await readdir(entry)).filter((name) => name.startsWith("partial-"));
  for (const name of leftByKills) await rm(join(entry, name), { recursive: true, force: true });

  const partial = join(entry, `partial-${randomUUID()}`);
  await mkdir(partial);
  try {
    for (const file of files) {
      const save = () => pipeline(file.open(), createWriteStream(join(partial, file.name), { flush: true }));
      await withRetries(save, { attempts: ATTEMPTS, signal });
    }
    await rename(partial, folder);
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
}
