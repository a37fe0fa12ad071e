import type { Origins } from "./work.ts";

/** Sorted, disjoint, inclusive ranges of whole numbers. */
export type Ranges = [number, number][];

export function mergeRanges(all: Ranges[]): Ranges {
  const merged: Ranges = [];
  for (const [from, to] of all.flat().sort((a, b) => a[0] - b[0])) {
    const last = merged.at(-1);
    if (last && from <= last[1] + 1) last[1] = Math.max(last[1], to);
    else merged.push([from, to]);
  }
  return merged;
}

export function* numbersIn(ranges: Ranges): Generator<number> {
  for (const [first, last] of ranges) for (let number = first; number <= last; number++) yield number;
}

/** Adds one number in place. It searches from the end, where numbers usually arrive. */
export function addToRanges(ranges: Ranges, value: number): void {
  const at = ranges.findLastIndex(([from]) => from <= value);
  const [before, after] = [ranges[at], ranges[at + 1]];
  const joinsBefore = before !== undefined && value <= before[1] + 1;
  const joinsAfter = after?.[0] === value + 1;
  if (joinsBefore && joinsAfter) ranges.splice(at, 2, [before[0], after[1]]);
  else if (joinsBefore) before[1] = Math.max(before[1], value);
  else if (joinsAfter) after[0] = value;
  else ranges.splice(at + 1, 0, [value, value]);
}

/** "0-4,7,9-12", cut short after `limit` ranges. */
export function formatRanges(ranges: Ranges, limit = Infinity): string {
  const shown = ranges.slice(0, limit).map(([from, to]) => (from === to ? `${from}` : `${from}-${to}`));
  return shown.join(",") + (ranges.length > limit ? ",…" : "");
}

export function mergeOrigins(all: Origins[]): Origins {
  if (all.length <= 1) return all[0] ?? {};
  const sources = new Set(all.flatMap((origins) => Object.keys(origins)));
  const rangesOf = (source: string) =>
    all.filter((one) => Object.hasOwn(one, source)).map((one) => one[source]!);
  return Object.fromEntries([...sources].map((source) => [source, mergeRanges(rangesOf(source))]));
}
