// Decides when a call of a user's code has passed its `timeoutSeconds`. Functions, custom sources and sinks, and the
// Python bridge all time their calls here, and differ only in how they stop one. A call that blocks the
// event loop for good is beyond any timer, so the watchdog thread of the worker's call monitor ends its process.

import { JobError } from "../errors.ts";

const TICK_MS = 100;

/** How long this thread has been blocked, as far as late ticks show it. */
let blockedMs = 0;
let ticker: NodeJS.Timeout | undefined;

function startTicker(): NodeJS.Timeout {
  let tickedAt = performance.now();
  return setInterval(() => {
    const now = performance.now();
    blockedMs += Math.max(0, now - tickedAt - 2 * TICK_MS);
    tickedAt = now;
  }, TICK_MS).unref();
}

/**
 * Calls `onTimeout` after `seconds`, unless the function that it returns is called first. A call is not charged for
 * time in which other code blocked the thread, and a result that already waits in a socket is read first.
 */
export function startCallTimer(seconds: number, onTimeout: () => void): () => void {
  ticker ??= startTicker();
  let timer: NodeJS.Timeout;
  let immediate: NodeJS.Immediate | undefined;
  const wait = (waitMs: number) => {
    const blockedBefore = blockedMs;
    timer = setTimeout(() => {
      const lostMs = blockedMs - blockedBefore;
      if (lostMs > 0) wait(Math.min(waitMs, lostMs));
      else immediate = setImmediate(onTimeout);
    }, waitMs);
  };
  wait(seconds * 1000);
  return () => {
    clearTimeout(timer);
    clearImmediate(immediate);
  };
}

export function timeoutError(seconds: number): JobError {
  return new JobError("Timeout", `The call timed out after ${seconds} s (timeoutSeconds)`);
}
