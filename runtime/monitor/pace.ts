import type { Snapshot, StageSnapshot } from "../driver/snapshot.ts";
import { sumOf } from "../support/iterables.ts";

/** Rates are short enough to look live; time left looks further back, so that it does not jump. */
const RATE_WINDOW_MS = 10_000;
const ESTIMATE_WINDOW_MS = 60_000;
const SAMPLE_EVERY_MS = 500;

export interface Pace {
  secondsLeft?: number;
  /** By stage id. `rowsPerSecond` has an entry for each step. */
  stages: { progress: number; secondsLeft?: number; rowsPerSecond: number[] }[];
}

interface Sample {
  at: number;
  progress: number;
  stages: { progress: number; rows: number[] }[];
}

/** Turns successive snapshots into rates and estimates of the time left. */
export class PaceMeter {
  readonly #samples: Sample[] = [];
  #wasPending = false;
  #since = 0;

  measure(snapshot: Snapshot): Pace {
    const now = sampleOf(snapshot);
    // What a resumed job finds in its journal is not work that it has just done.
    if (this.#wasPending) this.#samples.length = 0;
    this.#wasPending = snapshot.phase === "Pending";
    this.#remember(now);
    const recent = this.#samples.findLast(({ at }) => at <= now.at - RATE_WINDOW_MS) ?? this.#samples[0]!;
    const oldest = this.#samples[0]!;
    const perSecond = (change: number, since: Sample) =>
      now.at > since.at ? (1000 * Math.max(0, change)) / (now.at - since.at) : 0;
    const secondsLeft = (progress: number, earlier = 0) => {
      const speed = perSecond(progress - earlier, oldest);
      return speed > 0 && progress < 1 ? (1 - progress) / speed : undefined;
    };
    return {
      secondsLeft: secondsLeft(now.progress, oldest.progress),
      stages: now.stages.map(({ progress, rows }, id) => ({
        progress,
        secondsLeft: secondsLeft(progress, oldest.stages[id]?.progress),
        rowsPerSecond: rows.map((total, step) =>
          perSecond(total - (recent.stages[id]?.rows[step] ?? 0), recent),
        ),
      })),
    };
  }

  #remember(now: Sample): void {
    const last = this.#samples.at(-1);
    if (!last) this.#since = now.at;
    if (!last || now.at - last.at >= SAMPLE_EVERY_MS) this.#samples.push(now);
    // Early in a job, the window is its latter half, which leaves out the slow start.
    const windowMs = Math.min(ESTIMATE_WINDOW_MS, Math.max(RATE_WINDOW_MS, (now.at - this.#since) / 2));
    const isTooOld = (next?: Sample) => next && next.at <= now.at - windowMs;
    while (isTooOld(this.#samples[1])) this.#samples.shift();
  }
}

function sampleOf(snapshot: Snapshot): Sample {
  const stages: Sample["stages"] = [];
  for (const stage of snapshot.stages) {
    const upstream = stage.inputs.map((id) => stages[id]!);
    stages.push({ progress: progressOf(stage, upstream), rows: stage.steps.map((step) => step.rowsOut) });
  }
  return { at: snapshot.at, progress: snapshot.progress, stages };
}

/** A stage is as far along as its producers, times the share of their rows that it has taken. */
function progressOf(stage: StageSnapshot, upstream: Sample["stages"]): number {
  if (stage.done) return 1;
  if (stage.splits) return stage.splits.listed ? stage.splits.finished / Math.max(1, stage.splits.total) : 0;
  const offered = sumOf(upstream, ({ rows }) => rows.at(-1) ?? 0);
  if (offered === 0) return 0;
  const taken = Math.min(1, (stage.steps[0]?.rowsIn ?? 0) / offered);
  return (taken * sumOf(upstream, ({ progress }) => progress)) / upstream.length;
}
