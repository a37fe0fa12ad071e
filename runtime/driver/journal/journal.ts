import { randomUUID } from "node:crypto";
import type { Storage } from "../../storage/storage.ts";
import { JobError } from "../../support/errors.ts";
import { sumOf } from "../../support/iterables.ts";
import { KiB, MiB } from "../../support/units.ts";
import { type History, type IsLasting, listPositions, readContents } from "./read.ts";
import { encodeSegment, type Header, JOURNAL_VERSION, segmentUrl } from "./segment.ts";

const MIN_COMPACTION_BYTES = 4 * MiB;
/** Reading a segment costs a request, however small it is. */
const MIN_SEGMENT_WEIGHT = 16 * KiB;
const MAX_BACKLOG_BYTES = 4 * MiB;

export class FencedError extends JobError {
  constructor() {
    super("Fenced", "A newer driver has taken this job over.");
  }
}

/** The entries of one segment, serialised. */
class Batch {
  readonly lines: string[] = [];
  bytes = 0;
  lasting = false;

  add(entry: unknown, isLasting: boolean): void {
    const line = JSON.stringify(entry);
    this.lines.push(line);
    this.bytes += line.length;
    this.lasting ||= isLasting;
  }
}

/** A log of JSON entries with one writer. Each commit is the conditional create of the next numbered segment. */
export class Journal<Entry> {
  readonly url: string;
  /** The last committed segment. */
  position = 0;
  /** 1 for the driver that began the run, and one more for each that took over. */
  generation = 0;
  /** Gives a snapshot that replaces every entry but the lasting ones. Without it the journal is never compacted. */
  compacted?: () => Iterable<Entry>;
  readonly #storage: Storage;
  readonly #isLasting: IsLasting<Entry>;
  readonly #writer = randomUUID();
  #seals: number[] = [];
  #kept: number[] = [];
  #pending = new Batch();
  #snapshotBytes = 0;
  #logWeight = 0;
  /** The latest write. After one fails, so do all that follow. */
  #writing: Promise<void> = Promise.resolve();
  #queued?: Promise<void>;

  constructor(storage: Storage, url: string, isLasting: IsLasting<Entry>) {
    this.#storage = storage;
    this.#isLasting = isLasting;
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

  async read(): Promise<History<Entry>> {
    const contents = await readContents(this.#storage, this.url, this.position, this.#isLasting);
    this.generation = contents.generation;
    this.#seals = contents.seals;
    this.#kept = contents.kept;
    this.#snapshotBytes = contents.snapshotBytes;
    this.#logWeight = sumOf(contents.logBytes, (bytes) => Math.max(bytes, MIN_SEGMENT_WEIGHT));
    return contents.history;
  }

  /** Replaces all that the journal holds, as the first generation of a new run. */
  reset(entries: Entry[]): Promise<void> {
    this.generation = 1;
    return this.replace(entries);
  }

  /** Replaces all that the journal holds, in one step. */
  replace(entries: Iterable<Entry>): Promise<void> {
    return this.#inTurn(() => {
      this.#kept = [];
      this.#takePending();
      return this.#writeSnapshot(this.#batchOf(entries));
    });
  }

  /** Replaces every entry but the lasting ones, in one step. */
  snapshot(entries: Iterable<Entry>): Promise<void> {
    return this.#inTurn(() => this.#compact(entries));
  }

  append(entry: Entry): void {
    this.#pending.add(entry, this.#isLasting(entry));
  }

  /** Holds back a caller that appends faster than the journal can write. */
  async keepUp(): Promise<void> {
    if (this.#pending.bytes > MAX_BACKLOG_BYTES) await this.commit();
  }

  /** Resolves once all that was appended before the call is durable. Callers that wait share one write. */
  commit(): Promise<void> {
    if (this.#pending.lines.length === 0) return this.#writing;
    return (this.#queued ??= this.#inTurn(() => {
      this.#queued = undefined;
      const isDue = this.#logWeight > Math.max(MIN_COMPACTION_BYTES, 2 * this.#snapshotBytes);
      return isDue && this.compacted ? this.#compact(this.compacted()) : this.#writeLog(this.#takePending());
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

  #takePending(): Batch {
    const pending = this.#pending;
    this.#pending = new Batch();
    return pending;
  }

  #batchOf(entries: Iterable<Entry>): Batch {
    const batch = new Batch();
    for (const entry of entries) batch.add(entry, this.#isLasting(entry));
    return batch;
  }

  async #compact(entries: Iterable<Entry>): Promise<void> {
    // Taken together, so that the snapshot stands for exactly what has been appended.
    const [pending, snapshot] = [this.#takePending(), this.#batchOf(entries)];
    if (pending.lasting) await this.#writeLog(pending);
    await this.#writeSnapshot(snapshot);
  }

  async #writeLog(batch: Batch): Promise<void> {
    await this.#write(this.#header({ kind: "log" }), batch);
    this.#logWeight += Math.max(batch.bytes, MIN_SEGMENT_WEIGHT);
  }

  async #writeSnapshot(batch: Batch): Promise<void> {
    const [seals, kept] = [this.#seals, [...this.#kept]];
    await this.#write(this.#header({ kind: "snapshot", epoch: this.generation, seals, kept }), batch);
    this.#snapshotBytes = batch.bytes;
    this.#logWeight = 0;
    const needed = new Set([...seals, ...kept]);
    if (this.position - 1 === needed.size) return;
    const old = (await listPositions(this.#storage, this.url)).filter(
      (at) => at < this.position && !needed.has(at),
    );
    await this.#storage.remove(old.map((at) => segmentUrl(this.url, at)));
  }

  async #write(header: Header, { lines, lasting }: Batch): Promise<void> {
    const segment = await encodeSegment({ ...header, lasting }, lines);
    if (!(await this.#storage.create(segmentUrl(this.url, this.position + 1), segment)))
      throw new FencedError();
    this.position++;
    if (lasting) this.#kept.push(this.position);
  }

  #header<Kind extends object>(kind: Kind): Kind & { version: number; writer: string } {
    return { version: JOURNAL_VERSION, ...kind, writer: this.#writer };
  }
}
