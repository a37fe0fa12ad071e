// What the page's charts need of the past, in bounded memory: the attempts on each slot, and the size of the buffer.
import type { AttemptSpan, Snapshot } from "../driver/snapshot.ts";
import { deviceOf, laneName, Lanes, pausesWithin, slotFreedAt } from "./lanes.ts";

export const MAX_SPANS = 2000;
const MAX_BARS = 4000;
const MAX_EXECUTORS_PER_POOL = 4;
const MAX_LANES = 96;
const WINDOW_MS = 120_000;
export const MAX_POINTS = 300;

/** A stretch in which one task held a slot. */
export interface Bar {
  stage: number;
  task: number;
  from: number;
  to: number;
  mark?: "failed" | "replay";
}

export interface Timeline {
  from: number;
  lanes: { executor: string; name: string; bars: Bar[] }[];
  /** True when a large job has more slots than are shown. */
  partial: boolean;
}

/** The latest attempts on the first few executors of each pool. */
export class SlotHistory {
  #spans: AttemptSpan[] = [];
  #completeSince = 0;
  #hidden = new Set<string>();

  addSample({ executors }: Snapshot): void {
    const seen = new Map<string, number>();
    this.#hidden = new Set();
    for (const { name, pool } of executors) {
      seen.set(pool, (seen.get(pool) ?? 0) + 1);
      if (seen.get(pool)! > MAX_EXECUTORS_PER_POOL) this.#hidden.add(name);
    }
  }

  addSpan(span: AttemptSpan): void {
    if (this.#hidden.has(span.executor)) return;
    // Dropping many at once keeps the lanes stable, since they are assigned from the oldest span on.
    if (this.#spans.length === MAX_SPANS) {
      this.#completeSince = this.#spans.splice(0, MAX_SPANS / 2).at(-1)!.endedAt;
    }
    this.#spans.push(span);
  }

  timeline({ at, startedAt }: Snapshot, running: AttemptSpan[]): Timeline {
    const spans = [...this.#spans, ...running.filter((span) => !this.#hidden.has(span.executor))];
    const whole = layOut(spans);
    const ends = whole.flatMap(({ bars }) => bars.map(({ to }) => to)).sort((a, b) => b - a);
    const from = Math.max(startedAt, at - WINDOW_MS, this.#completeSince, ends[MAX_BARS] ?? 0);
    const lanes = whole
      .map((lane) => ({ ...lane, bars: lane.bars.filter((bar) => bar.to > from) }))
      .filter((lane) => lane.bars.length > 0);
    return {
      from,
      lanes: lanes.slice(0, MAX_LANES),
      partial: this.#hidden.size > 0 || lanes.length > MAX_LANES,
    };
  }
}

function layOut(spans: AttemptSpan[]): Timeline["lanes"] {
  const devices = new Map<string, { executor: string; device: string; bars: Bar[] }>();
  for (const span of spans) {
    const [executor, device] = [span.executor, deviceOf(span)];
    const key = `${executor} ${device}`;
    if (!devices.has(key)) devices.set(key, { executor, device, bars: [] });
    devices.get(key)!.bars.push(...barsOf(span));
  }
  const sorted = [...devices].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  return sorted.flatMap(([, { executor, device, bars }]) => {
    const lanes = new Lanes();
    const assigned: Bar[][] = [];
    for (const bar of bars.sort((a, b) => a.from - b.from))
      (assigned[lanes.place(bar.from, bar.to)] ??= []).push(bar);
    return assigned.map((bars, lane) => ({ executor, name: laneName(device, lane), bars }));
  });
}

/** A paused task lends its slot, so its pauses are gaps. */
function barsOf(span: AttemptSpan): Bar[] {
  const edges = [span.startedAt, ...pausesWithin(span).flat(), slotFreedAt(span)].map(Math.round);
  const mark = span.outcome === "failed" ? "failed" : span.replay ? "replay" : undefined;
  const bars: Bar[] = [];
  for (let index = 0; index < edges.length; index += 2) {
    const [from, to] = [edges[index]!, edges[index + 1]!];
    if (to > from) bars.push({ stage: span.stage, task: span.task, from, to, mark });
  }
  return bars;
}

/** `bytes` has each stage's part of the buffer, by stage id. */
export interface BufferPoint {
  at: number;
  total: number;
  bytes: number[];
}

/** The buffer over the whole job, in a bounded number of points. Each keeps the peak of the time it covers. */
export class BufferHistory {
  #points: BufferPoint[] = [];
  #samplesPerPoint = 1;
  #samplesInLast = 1;

  get points(): readonly BufferPoint[] {
    return this.#points;
  }

  add({ at, buffer, stages }: Snapshot): void {
    const point = { at, total: buffer.bytes, bytes: stages.map((stage) => stage.bufferedBytes) };
    if (this.#samplesInLast < this.#samplesPerPoint) {
      this.#points.push(merge(this.#points.pop()!, point));
      this.#samplesInLast++;
      return;
    }
    if (this.#points.length === MAX_POINTS) this.#halve();
    this.#points.push(point);
    this.#samplesInLast = 1;
  }

  #halve(): void {
    const old = this.#points;
    this.#points = Array.from({ length: old.length / 2 }, (_, index) =>
      merge(old[2 * index]!, old[2 * index + 1]!),
    );
    this.#samplesPerPoint *= 2;
  }
}

function merge(earlier: BufferPoint, later: BufferPoint): BufferPoint {
  return { ...(earlier.total > later.total ? earlier : later), at: later.at };
}
