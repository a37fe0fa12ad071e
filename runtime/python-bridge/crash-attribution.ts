/** A first crash may be anyone's doing, such as the kernel's. The second starts a search. */
const CRASHES_TO_SUSPECT = 2;
/** Enough for the halves of a bad batch, which the worker tries next. */
const WARY_CALLS = 32;

interface Accused {
  crashes: number;
}

/**
 * Decides which call killed Python. Replies travel in groups, so a crash alone does not say.
 * While there is a search, the bridge runs one step at a time, and the next crash names its cause.
 */
export class Blame {
  readonly #narrows: boolean;
  readonly #suspects = new Set<Accused>();
  #waryCalls = 0;

  /** `narrows`: a call that fails is followed by parts of its input, which will crash too. */
  constructor(narrows: boolean) {
    this.#narrows = narrows;
  }

  get isSearching(): boolean {
    return this.#suspects.size > 0 || this.#waryCalls > 0;
  }

  /** Takes the calls that were waiting for a reply, and gives the culprit once that is certain. */
  crashed<T extends Accused>(calls: T[]): T | undefined {
    const [only] = calls;
    if (only && calls.length === 1 && this.isSearching) {
      if (this.#narrows) this.#waryCalls = WARY_CALLS;
      return only;
    }
    for (const call of calls) call.crashes++;
    this.suspect(calls.filter((call) => call.crashes >= CRASHES_TO_SUSPECT));
    return undefined;
  }

  suspect(calls: Accused[]): void {
    for (const call of calls) this.#suspects.add(call);
  }

  /** A call has ended without a crash. */
  acquit(): void {
    this.#waryCalls = Math.max(0, this.#waryCalls - 1);
  }

  forget(call: Accused): void {
    this.#suspects.delete(call);
  }
}
