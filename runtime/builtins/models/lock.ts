import { readFile, rm, stat, utimes, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { errorCode } from "../../support/errors.ts";

const POLL_MS = 100;
const HEARTBEAT_MS = 2000;
const STALE_MS = 30_000;

/**
 * Runs `work` while holding a lock file, which is taken over if its holder dies or stops renewing it.
 * A takeover can race, so the lock only saves effort: `work` must be safe to run twice at once.
 */
export async function withLock(path: string, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
  while (!(await tryToTake(path))) {
    if (await isAbandoned(path)) await rm(path, { force: true });
    else await sleep(POLL_MS, undefined, { signal });
  }
  const heartbeat = setInterval(
    () => void utimes(path, new Date(), new Date()).catch(() => {}),
    HEARTBEAT_MS,
  );
  try {
    await work();
  } finally {
    clearInterval(heartbeat);
    await rm(path, { force: true });
  }
}

async function tryToTake(path: string): Promise<boolean> {
  try {
    await writeFile(path, `${process.pid} ${hostname()}`, { flag: "wx" });
    return true;
  } catch (error) {
    if (errorCode(error) === "EEXIST") return false;
    throw error;
  }
}

async function isAbandoned(path: string): Promise<boolean> {
  try {
    const [pid, host] = (await readFile(path, "utf8")).split(" ");
    if (Date.now() - (await stat(path)).mtimeMs > STALE_MS) return true;
    return host === hostname() && !isRunning(Number(pid));
  } catch (error) {
    if (errorCode(error) === "ENOENT") return false;
    throw error;
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return errorCode(error) !== "ESRCH";
  }
}
