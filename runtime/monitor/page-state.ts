import type { Outcome } from "../driver/api.ts";
import { type Bottleneck, findBottleneck } from "../driver/report/bottleneck.ts";
import { computingSeconds, type Snapshot, type StageSnapshot } from "../driver/snapshot.ts";
import type { Failure } from "../support/errors.ts";
import type { BufferPoint, Timeline } from "./history.ts";
import type { Pace } from "./pace.ts";
import { slotsInUse, type StageState, stageState, visibleStages } from "./stage-state.ts";

const MAX_EXECUTORS = 100;

export interface PageStage extends StageSnapshot {
  state: StageState;
  pace: Pace["stages"][number];
  computeSeconds: number;
}

/** All that the page draws. It ships with the page, so it is no interface for other programs. */
export interface PageState extends Omit<Snapshot, "stages" | "phase" | "storage"> {
  phase: Snapshot["phase"] | "Interrupted";
  /** No state follows this one. */
  last: boolean;
  failure?: Failure;
  bottleneck?: Bottleneck;
  secondsLeft?: number;
  stages: PageStage[];
  slots: Record<"cpu" | "gpu", { busy: number; total: number }>;
  executorCount: number;
  history: readonly BufferPoint[];
  timeline: Timeline;
}

const ENDINGS = {
  succeeded: "Succeeded",
  failed: "Failed",
  interrupted: "Interrupted",
  fenced: "Interrupted",
} as const;

export function pageState(
  snapshot: Snapshot,
  seen: { pace: Pace; history: readonly BufferPoint[]; timeline: Timeline; outcome?: Outcome },
): PageState {
  const { pace, history, timeline, outcome } = seen;
  const { storage: _storage, ...job } = snapshot;
  return {
    ...job,
    phase: outcome ? ENDINGS[outcome.kind] : snapshot.phase,
    last: outcome !== undefined,
    failure: outcome?.kind === "failed" ? outcome.failure : undefined,
    bottleneck: findBottleneck(snapshot),
    secondsLeft: outcome ? undefined : pace.secondsLeft,
    stages: visibleStages(snapshot).map((stage) => ({
      ...stage,
      state: stageState(stage),
      pace: pace.stages[stage.id]!,
      computeSeconds: computingSeconds(stage),
    })),
    slots: { cpu: slotsInUse(snapshot, "cpu"), gpu: slotsInUse(snapshot, "gpu") },
    executors: snapshot.executors.slice(0, MAX_EXECUTORS),
    executorCount: snapshot.executors.length,
    history,
    timeline,
  };
}
