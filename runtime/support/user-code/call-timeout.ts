// Decides when a call of a user's code has passed its `timeoutSeconds`. Functions, custom sources and sinks, and the
// Python bridge all time their calls here, and differ only in how they stop one. A function that blocks the
// event loop for good is beyond any timer, so the watchdog thread of the worker's call monitor ends its process.

import { JobError } from "../errors.ts";

/**
 * Calls `onTimeout` after `seconds`, unless the function that it returns is called first. A result that already waits
 * in a socket is read first. With `monitor`, the call is not charged for time in which the thread was blocked. That
 * suits only calls that the watchdog covers, since a call could otherwise extend its own time by blocking.
 */
export function startCallTimer(
  seconds: number,
  onTimeout: () => void,
  monitor: { readonly blockedMs: number } = { blockedMs: 0 },
): () => void {
  let timer: NodeJS.Timeout;
  let immediate: NodeJS.Immediate | undefined;
  const wait = (waitMs: number) => {
    const blockedBefore = monitor.blockedMs;
    timer = setTimeout(() => {
      const lostMs = monitor.blockedMs - blockedBefore;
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
