import type { Snapshot } from "../driver/snapshot.ts";

export const MAX_POINTS = 300;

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
