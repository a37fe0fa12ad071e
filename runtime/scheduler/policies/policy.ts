import type { Forecasts } from "../autoscale/forecast.ts";
import type { BufferAccounts } from "../memory/buffer.ts";
import type { WaitReason } from "../model/events.ts";
import type { Job } from "../model/job.ts";
import type { Stage } from "../model/stage.ts";
import type { Cluster } from "../placement/cluster.ts";

/** What a policy decides from. */
export interface PolicyView {
  job: Job;
  cluster: Cluster;
  buffer: BufferAccounts;
  forecasts: Forecasts;
}

/** Decides when a stage that has input may start a task. Credits keep the cap whatever it decides. */
export interface Policy {
  /** Whether stages run at the same time, under `bufferLimit`. */
  isPipelined: boolean;
  /** Why the stage may not start a task now, if it may not. */
  holdBack(view: PolicyView, stage: Stage): WaitReason | undefined;
  /** If present, a stage's tasks are dealt in turn to this many lanes, each of which runs one at a time. */
  lanes?(view: PolicyView, stage: Stage): number;
  /** The bytes that a source could still promise, for a policy that keeps such a budget. */
  budget?(view: PolicyView, stage: Stage): number | undefined;
}
