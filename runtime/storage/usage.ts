export type Operation = "read" | "write" | "list" | "stat" | "move" | "remove";

/** Requests made since the counters were last taken. */
export interface StorageUsage {
  operation: Operation;
  requests: number;
  bytes: number;
  seconds: number;
  throttled: number;
  errors: number;
}

export const NO_USAGE = { requests: 0, bytes: 0, seconds: 0, throttled: 0, errors: 0 };

const counters = new Map<Operation, StorageUsage>();

/** The live counters of an operation. Do not hold them across an `await`: taking them starts new ones. */
export function usageOf(operation: Operation, totals = counters): StorageUsage {
  let usage = totals.get(operation);
  if (!usage) {
    usage = { operation, ...NO_USAGE };
    totals.set(operation, usage);
  }
  return usage;
}

/** Counts one request that began at `startedAt`, a reading of `performance.now()`. */
export function countRequest(operation: Operation, startedAt: number): void {
  const usage = usageOf(operation);
  usage.requests++;
  usage.seconds += (performance.now() - startedAt) / 1000;
}

/** This process's requests since the last call. */
export function takeStorageUsage(): StorageUsage[] {
  const taken = [...counters.values()];
  counters.clear();
  return taken;
}

/** Adds counters that another thread or process took, by default to this process's own. */
export function addStorageUsage(usages: StorageUsage[], totals = counters): void {
  for (const usage of usages) {
    const total = usageOf(usage.operation, totals);
    for (const key of ["requests", "bytes", "seconds", "throttled", "errors"] as const)
      total[key] += usage[key];
  }
}
