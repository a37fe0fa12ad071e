import { randomUUID } from "node:crypto";
import type { Storage } from "../../storage/storage.ts";
import { JobError } from "../../support/errors.ts";
import { KiB, MiB } from "../../support/units.ts";
import { type Contents, listPositions, readContents } from "./read.ts";
import { encodeSegment, type Header, JOURNAL_VERSION, segmentUrl } from "./segment.ts";

const MIN_COMPACTION_BYTES = 4 * MiB;
/** Reading a segment costs a request, however small it is. */
const MIN_SEGMENT_WEIGHT = 16 * KiB;

export class FencedError extends JobError {
  constructor() {
    super("Fenced", "A newer driver has taken this job over.");
  }
}

/** A log of JSON entries with one writer. Each commit is the conditional create of the next numbered segment. */
export class Journal<Entry> {
  readonly url: string;
  /** The last committed segment. */
  position = 0;
  epoch = 0;
  /** Gives entries that stand for all so far. Without it the journal is never compacted. */
  compacted?: () => Iterable<Entry>;
  readonly #storage: Storage;
  readonly #writer = randomUUID();
  #seals: number[] = [];
  #lines: string[] = [];
  #snapshotBytes = 0;
  #logWeight = 0;
  /** The latest write. After one fails, so do all that follow. */
  #writing: Promise<void> = Promise.resolve();
  #queued?: Promise<void>;

  constructor(storage: Storage, url: string) {
    this.#storage = storage;
    this.url = url;
  }

  /** Fences every earlier writer. Call `read` or `reset` next. */
  async seal(): Promise<void> {
    const seal = await encodeSegment(this.#header({ kind: "seal" }), []);
    let positions = await listPositions(this.#storage, this.url);
    do {
      this.position = (positions.at(-1) ?? 0) + 1;
      while (!(await this.#storage.create(segmentUrl(this.url, this.position), seal))) this.position++;
      // The number may have been free only because the writer had gone past it and compacted.
      positions = await listPositions(this.#storage, this.url);
    } while (positions.at(-1)! > this.position);
    // Until it is read, any segment might be a seal.
    this.#seals = positions;
  }

  async read(): Promise<Entry[]> {
    const contents: Contents = await readContents(this.#storage, this.url, this.position);
    this.epoch = contents.epoch;
    this.#seals = contents.seals;
    this.#snapshotBytes = contents.snapshotBytes;
    this.#logWeight = contents.logBytes.reduce(
      (total, bytes) => total + Math.max(bytes, MIN_SEGMENT_WEIGHT),
      0,
    );
    return contents.entries as Entry[];
  }

  /** Replaces all that the journal holds, as the first epoch of a new run. */
  reset(entries: Entry[]): Promise<void> {
    this.epoch = 1;
    return this.#inTurn(() => this.#writeSnapshot(entries));
  }

  append(entry: Entry): void {
    this.#lines.push(JSON.stringify(entry));
  }

  /** Resolves once all that was appended before the call is durable. Callers that wait share one write. */
  commit(): Promise<void> {
    if (this.#lines.length === 0) return this.#writing;
    return (this.#queued ??= this.#inTurn(() => {
      this.#queued = undefined;
      const isDue = this.#logWeight > Math.max(MIN_COMPACTION_BYTES, 2 * this.#snapshotBytes);
      return isDue && this.compacted ? this.#writeSnapshot(this.compacted()) : this.#writeLog();
    }));
  }

  /** Lets a driver with nothing to commit learn that it has been replaced. */
  checkFence(): Promise<void> {
    return this.#inTurn(async () => {
      if (await this.#storage.stat(segmentUrl(this.url, this.position + 1))) throw new FencedError();
    });
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    return (this.#writing = this.#writing.then(work));
  }

  async #writeLog(): Promise<void> {
    const bytes = await this.#write(this.#header({ kind: "log" }), this.#lines.splice(0));
    this.#logWeight += Math.max(bytes, MIN_SEGMENT_WEIGHT);
  }

  async #writeSnapshot(entries: Iterable<Entry>): Promise<void> {
    const lines = Array.from(entries, (entry) => JSON.stringify(entry));
    this.#lines = [];
    const seals = this.#seals;
    this.#snapshotBytes = await this.#write(
      this.#header({ kind: "snapshot", epoch: this.epoch, seals }),
      lines,
    );
    this.#logWeight = 0;
    if (this.position - 1 === seals.length) return;
    const old = (await listPositions(this.#storage, this.url)).filter(
      (at) => at < this.position && !seals.includes(at),
    );
    await this.#storage.remove(old.map((at) => segmentUrl(this.url, at)));
  }

  async #write(header: Header, lines: string[]): Promise<number> {
    const url = segmentUrl(this.url, this.position + 1);
    if (!(await this.#storage.create(url, await encodeSegment(header, lines)))) throw new FencedError();
    this.position++;
    return lines.reduce((total, line) => total + line.length, 0);
  }

  #header<Kind extends object>(kind: Kind): Kind & { version: number; writer: string } {
    return { version: JOURNAL_VERSION, ...kind, writer: this.#writer };
  }
}
