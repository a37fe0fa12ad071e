export type Random = () => number;

/** Mixes whole numbers into 32 well-spread bits. */
export function hash(a: number, b: number, c = 0): number {
  let h = Math.imul(a ^ 0x9e3779b9, 0x85ebca6b);
  h = Math.imul(h ^ (h >>> 15) ^ b, 0xc2b2ae35);
  h = Math.imul(h ^ (h >>> 13) ^ c, 0x27d4eb2f);
  return (h ^ (h >>> 16)) >>> 0;
}

export function seeded(seed: number): Random {
  let drawn = 0;
  return () => hash(seed, drawn++, 7) / 2 ** 32;
}

export function between(random: Random, least: number, most: number): number {
  return least + Math.floor(random() * (most - least + 1));
}

export function pick<T>(random: Random, items: readonly T[]): T {
  return items[Math.floor(random() * items.length)]!;
}

interface Timer {
  at: number;
  order: number;
  run: () => void;
}

const isBefore = (a: Timer, b: Timer) => a.at < b.at || (a.at === b.at && a.order < b.order);

/** Virtual time, in seconds: a binary heap of timers. */
export class Clock {
  now = 0;
  #order = 0;
  readonly #heap: Timer[] = [];

  after(seconds: number, run: () => void): void {
    this.at(this.now + seconds, run);
  }

  at(at: number, run: () => void): void {
    const heap = this.#heap;
    const timer = { at, order: this.#order++, run };
    let place = heap.length;
    for (; place > 0 && isBefore(timer, heap[(place - 1) >> 1]!); place = (place - 1) >> 1) {
      heap[place] = heap[(place - 1) >> 1]!;
    }
    heap[place] = timer;
  }

  runNext(): void {
    const heap = this.#heap;
    const [first, last] = [heap[0]!, heap.pop()!];
    let place = 0;
    for (let child = 1; child < heap.length; child = 2 * place + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1]!, heap[child]!)) child++;
      if (!isBefore(heap[child]!, last)) break;
      heap[place] = heap[child]!;
      place = child;
    }
    if (heap.length > 0) heap[place] = last;
    this.now = first.at;
    first.run();
  }
}
