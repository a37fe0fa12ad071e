import type { AttemptSpan } from "../driver/snapshot.ts";

/** The scheduler counts slots without numbering them, so timelines assign intervals to lanes afterwards. */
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

export function slotFreedAt({ computedAt = Infinity, endedAt }: AttemptSpan): number {
  return Math.min(computedAt, endedAt);
}

/** The pauses that came between the span's taking its slot and giving it back. */
export function pausesWithin(span: AttemptSpan): [number, number][] {
  let cursor = span.startedAt;
  return span.pauses.flatMap(([from, to]): [number, number][] => {
    const [start, end] = [Math.max(from, cursor), Math.min(to, slotFreedAt(span))];
    if (end <= start) return [];
    cursor = end;
    return [[start, end]];
  });
}
