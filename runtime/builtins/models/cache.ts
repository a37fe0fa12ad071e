import { createHash, randomUUID } from "node:crypto";
import { createWriteStream, existsSync } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { errorCode, JobError, messageOf } from "../../support/errors.ts";
import { withRetries } from "../http/retry.ts";

const ATTEMPTS = 4;
const POLL_MS = 100;
/**
 * The lock of a worker that was killed expires after `stale` milliseconds. That of a frozen worker does too, so the
 * lock only saves effort, and `fill` must be safe to run twice at once.
 */
const LOCK = { stale: 10_000, update: 2000, onCompromised() {} };

export interface RemoteFile {
  name: string;
  /** Differs whenever the content may. */
  identity: string;
  open(): AsyncIterable<Uint8Array>;
}

function cacheFolder(): string {
  const { env } = process;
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
    // The library adds signal handlers when it loads, which a worker that downloads nothing can do without.
    const { lock } = await import("proper-lockfile");
    while (!existsSync(folder)) {
      const release = await lock(entry, LOCK).catch((error: unknown) => {
        if (errorCode(error) !== "ELOCKED") throw error;
      });
      if (release) await fill(entry, folder, files, signal).finally(() => release().catch(() => {}));
      else await sleep(POLL_MS, undefined, { signal });
    }
  } catch (error) {
    if (existsSync(folder)) return folder;
    if (!["EACCES", "EROFS", "ENOSPC", "ENOTDIR", "EPERM"].includes(errorCode(error) ?? "")) throw error;
    throw new JobError(
      "ModelUnavailable",
      `Cannot write to the model cache: ${messageOf(error)}. Set HEADRACE_CACHE_DIR to a writable folder with free space.`,
    );
  }
  return folder;
}

async function fill(entry: string, folder: string, files: RemoteFile[], signal: AbortSignal): Promise<void> {
  if (existsSync(folder)) return;
  const abandoned = (await readdir(entry)).filter((name) => name.startsWith("partial-"));
  for (const name of abandoned) await rm(join(entry, name), { recursive: true, force: true });

  const partial = join(entry, `partial-${randomUUID()}`);
  await mkdir(partial);
  try {
    for (const file of files) {
      const save = () => pipeline(file.open(), createWriteStream(join(partial, file.name), { flush: true }));
      await withRetries(save, { attempts: ATTEMPTS, signal });
    }
    await rename(partial, folder);
  } catch (error) {
    // If it is gone, another worker has taken the lock over, and the caller waits for that one.
    if (existsSync(partial)) throw error;
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
}
