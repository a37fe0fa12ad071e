/** A queue with constant-time `shift`. */
export class Fifo<T> {
  #items: (T | undefined)[] = [];
  #head = 0;

  get size(): number {
    return this.#items.length - this.#head;
  }

  push(item: T): void {
    this.#items.push(item);
  }

  /** The item `offset` places behind the first. */
  peek(offset = 0): T | undefined {
    return this.#items[this.#head + offset];
  }

  first(count: number): T[] {
    return this.#items.slice(this.#head, this.#head + count) as T[];
  }

  /** Sorts the first `count` items, keeping the order of equal ones. */
  sortFirst(count: number, rank: (item: T) => number): void {
    const sorted = this.first(count).sort((a, b) => rank(a) - rank(b));
    for (const [at, item] of sorted.entries()) this.#items[this.#head + at] = item;
  }

  shift(): void {
    this.#items[this.#head++] = undefined;
    if (this.#head * 2 < this.#items.length) return;
    this.#items = this.#items.slice(this.#head);
    this.#head = 0;
  }
}

/**
 * Things that may be of use, latest first. A search drops those that are not, so whoever makes one useful again
 * must add it again. That keeps a search constant on average, however large the cluster is.
 */
export class Worklist<T> {
  readonly #stack: T[] = [];
  readonly #members = new Set<T>();

  add(item: T): void {
    if (this.#members.has(item)) return;
    this.#members.add(item);
    this.#stack.push(item);
  }

  find(isUseful: (item: T) => boolean): T | undefined {
    for (let item = this.#stack.at(-1); item !== undefined; item = this.#stack.at(-1)) {
      if (isUseful(item)) return item;
      this.#members.delete(this.#stack.pop()!);
    }
    return undefined;
  }
}
