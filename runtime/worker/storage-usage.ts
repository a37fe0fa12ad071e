import type { StorageUsage } from "../storage/storage.ts";
import { usageOf } from "../storage/usage.ts";

/** Adds counters that another thread or process took. */
export function addStorageUsage(usages: StorageUsage[]): void {
  for (const usage of usages) {
    const total = usageOf(usage.operation);
    for (const key of ["requests", "bytes", "seconds", "throttled", "errors"] as const)
      total[key] += usage[key];
  }
}
