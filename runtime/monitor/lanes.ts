import type { AttemptSpan } from "../driver/snapshot.ts";

/** The scheduler counts slots without numbering them, so timelines deal intervals into lanes afterwards. */
export class Lanes {
  readonly #ends: number[] = [];

  /** Takes the lane that came free last, which uses the fewest whether intervals come by start or by end. */
  place(start: number, end: number): number {
    let best = this.#ends.length;
    for (const [lane, freeAt] of this.#ends.entries()) {
      if (freeAt <= start && freeAt > (this.#ends[best] ?? -Infinity)) best = lane;
    }
    this.#ends[best] = end;
    return best;
  }
}

export function deviceOf({ gpus }: AttemptSpan): string {
  return gpus.length > 0 ? `GPU ${gpus.join("+")}` : "CPU";
}

/** GPUs keep their own numbers; a second lane on one is an instance that shares it. */
export function laneName(device: string, lane: number): string {
  if (device === "CPU") return `CPU ${lane}`;
  return lane === 0 ? device : `${device} (${lane + 1})`;
}

/** The span's pauses, in order and inside it: they are timed by different messages. */
export function pausesWithin({ startedAt, endedAt, pauses }: AttemptSpan): [number, number][] {
  let cursor = startedAt;
  return pauses.flatMap(([from, to]): [number, number][] => {
    const [start, end] = [Math.max(from, cursor), Math.min(to, endedAt)];
    if (end <= start) return [];
    cursor = end;
    return [[start, end]];
  });
}
