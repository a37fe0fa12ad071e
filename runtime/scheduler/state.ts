import type { Autoscaler } from "./autoscale/autoscaler.ts";
import type { Forecasts } from "./autoscale/forecast.ts";
import type { BufferAccounts } from "./memory/buffer.ts";
import type { ObjectStores } from "./memory/object-stores.ts";
import type { Partitions } from "./memory/partitions.ts";
import type { Job } from "./model/job.ts";
import type { Cluster } from "./placement/cluster.ts";
import type { Policy } from "./policies/policy.ts";
import type { FailureCounts } from "./recovery/failures.ts";
import type { Rebuilds } from "./recovery/rebuilds.ts";

/** All that the scheduler knows. Each part owns its share, and sees only those above it here. Only the ledger outlives the driver. */
export interface State {
  readonly job: Job;
  readonly cluster: Cluster;
  readonly buffer: BufferAccounts;
  readonly partitions: Partitions;
  readonly objectStores: ObjectStores;
  readonly rebuilds: Rebuilds;
  readonly failures: FailureCounts;
  readonly forecasts: Forecasts;
  readonly autoscaler: Autoscaler;
  readonly policy: Policy;
}

/** Whether no event is due from anyone, so that nothing will happen unless the scheduler starts it. */
export function isQuiescent({ cluster, buffer }: State): boolean {
  return cluster.eventsDue === 0 && buffer.deletesDue === 0;
}
