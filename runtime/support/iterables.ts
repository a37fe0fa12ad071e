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

/** The value under `key`, which `make` gives the first time. */
export function getOrInsert<Key, Value>(
  map: { get(key: Key): Value | undefined; set(key: Key, value: Value): unknown },
  key: Key,
  make: () => NoInfer<Value>,
): Value {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

/** A binary search for the first index that `isPast` holds for, or `length`. It must hold for all later ones too. */
export function firstIndexPast(length: number, isPast: (index: number) => boolean): number {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

export function* indexesOf(flags: Uint8Array, value: number): Generator<number> {
  for (let at = flags.indexOf(value); at >= 0; at = flags.indexOf(value, at + 1)) yield at;
}
