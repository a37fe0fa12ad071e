import { type Snapshot, type StageSnapshot, sumOf } from "../driver/snapshot.ts";

/** Rates are short enough to look live; time left looks further back, so that it does not jump. */
const RATE_WINDOW_MS = 10_000;
const ESTIMATE_WINDOW_MS = 60_000;
const MARK_EVERY_MS = 500;

export interface Pace {
  secondsLeft?: number;
  /** By stage id. `rowsPerSecond` has an entry for each step. */
  stages: { progress: number; secondsLeft?: number; rowsPerSecond: number[] }[];
}

interface Mark {
  at: number;
  progress: number;
  stages: { progress: number; rows: number[] }[];
}

/** Turns successive snapshots into rates and estimates of the time left. */
export class PaceMeter {
  readonly #marks: Mark[] = [];
  #wasPending = false;
  #since = 0;

  measure(snapshot: Snapshot): Pace {
    const now = markOf(snapshot);
    // What a resumed job finds in its journal is not work that it has just done.
    if (this.#wasPending) this.#marks.length = 0;
    this.#wasPending = snapshot.phase === "Pending";
    this.#remember(now);
    const recent = this.#marks.findLast(({ at }) => at <= now.at - RATE_WINDOW_MS) ?? this.#marks[0]!;
    const oldest = this.#marks[0]!;
    const perSecond = (change: number, since: Mark) =>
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

  #remember(now: Mark): void {
    const last = this.#marks.at(-1);
    if (!last) this.#since = now.at;
    if (!last || now.at - last.at >= MARK_EVERY_MS) this.#marks.push(now);
    // Half of a young job's life leaves out its slow start.
    const windowMs = Math.min(ESTIMATE_WINDOW_MS, Math.max(RATE_WINDOW_MS, (now.at - this.#since) / 2));
    const isSpent = (next?: Mark) => next && next.at <= now.at - windowMs;
    while (isSpent(this.#marks[1])) this.#marks.shift();
  }
}

function markOf(snapshot: Snapshot): Mark {
  const stages: Mark["stages"] = [];
  for (const stage of snapshot.stages) {
    const upstream = stage.inputs.map((id) => stages[id]!);
    stages.push({ progress: progressOf(stage, upstream), rows: stage.steps.map((step) => step.rowsOut) });
  }
  return { at: snapshot.at, progress: snapshot.progress, stages };
}

/** A stage is as far along as its producers, times the share of their rows that it has taken. */
function progressOf(stage: StageSnapshot, upstream: Mark["stages"]): number {
  if (stage.done) return 1;
  if (stage.splits) return stage.splits.listed ? stage.splits.finished / Math.max(1, stage.splits.total) : 0;
  const offered = sumOf(upstream, ({ rows }) => rows.at(-1) ?? 0);
  if (offered === 0) return 0;
  const taken = Math.min(1, (stage.steps[0]?.rowsIn ?? 0) / offered);
  return (taken * sumOf(upstream, ({ progress }) => progress)) / upstream.length;
}
