// Node 20 has no iterator helpers, and copying a set into an array costs too much on the scheduler's paths.

export function firstOf<T>(items: Iterable<T>, matches: (item: T) => boolean = () => true): T | undefined {
  for (const item of items) if (matches(item)) return item;
  return undefined;
}

export function sumOf<T>(items: Iterable<T>, amount: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += amount(item);
  return total;
}
