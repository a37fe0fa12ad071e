export interface Window<Item> {
  /** The most calls in flight. */
  width: number;
  /** No call starts while this many bytes are fetched and not yet consumed. */
  bytes: number;
  sizeOf: (item: Item) => number;
}

/** Yields results in order. Later calls run while the consumer works on an earlier result. */
export async function* readAhead<Item, Result>(
  items: Iterable<Item>,
  window: Window<Item>,
  fetch: (item: Item) => Promise<Result>,
): AsyncGenerator<Result> {
  const queue: { result: Promise<Result>; bytes: number }[] = [];
  let held = 0;
  for (const item of items) {
    const bytes = window.sizeOf(item);
    while (queue.length >= window.width || (queue.length > 0 && held + bytes > window.bytes)) {
      held -= queue[0]!.bytes;
      yield await queue.shift()!.result;
    }
    const result = fetch(item);
    // A rejection is raised when its turn comes.
    result.catch(() => {});
    queue.push({ result, bytes });
    held += bytes;
  }
  while (queue.length > 0) yield await queue.shift()!.result;
}
