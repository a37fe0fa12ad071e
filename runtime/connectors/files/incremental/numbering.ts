import { mergeRanges, numbersIn, type Ranges } from "../../../protocol/origins.ts";
import type { Split } from "../../../protocol/work.ts";
import type { ObjectInfo } from "../../../storage/storage.ts";
import { forEachInTurns } from "../../../support/async.ts";
import { JobError } from "../../../support/errors.ts";
import { UrlMap } from "../list/url-map.ts";
import type { HeldInputs } from "./held.ts";

/** A `read` stage, and what the run has listed for it. */
export interface ListedSource {
  name: string;
  splits: Iterable<Split>;
}

export function readTwice(url: string): JobError {
  return new JobError(
    "SourcesOverlap",
    `Two read stages of one incremental sink both list ${url}, so their rows could not be told apart. ` +
      "Read it once, and name that stage in the inputs of both branches.",
  );
}

/** Numbers the inputs of a sink and of a run together: first the held ones, of which some are dropped, and then the run's. */
export class Numbering {
  readonly held: HeldInputs;
  readonly sources: ListedSource[];
  /** How many inputs the run has from each source. */
  readonly counts: number[];
  length: number;
  readonly #own = new UrlMap();
  /** For each held input, and one more: how many before it are dropped. */
  readonly #droppedBefore: Uint32Array;

  private constructor(held: HeldInputs, sources: ListedSource[]) {
    this.held = held;
    this.sources = sources;
    this.counts = sources.map(() => 0);
    this.length = held.inputs.length;
    this.#droppedBefore = new Uint32Array(held.inputs.length + 1);
  }

  /** A held input is dropped if it is `gone`, or if the run has it too. */
  static async of(held: HeldInputs, sources: ListedSource[], gone: Ranges): Promise<Numbering> {
    const numbering = new Numbering(held, sources);
    const before = numbering.#droppedBefore;
    for (const input of numbersIn(gone)) before[input + 1] = 1;
    await forEachInTurns(numbering.own(), ({ file, source }) => {
      if (numbering.#own.set(file.url, numbering.length++) !== undefined) throw readTwice(file.url);
      numbering.counts[source]!++;
      const replaced = held.numberOf(file.url);
      if (replaced !== undefined) before[replaced + 1] = 1;
    });
    for (let at = 1; at < before.length; at++) before[at]! += before[at - 1]!;
    return numbering;
  }

  /** The run's inputs, in order. */
  *own(): Generator<{ file: ObjectInfo; source: number }> {
    for (const [source, { splits }] of this.sources.entries()) {
      let previous: string | undefined;
      for (const { files } of splits) {
        for (const file of files) {
          // The splits that share a file follow each other.
          if (file.url !== previous) yield { file, source };
          previous = file.url;
        }
      }
    }
  }

  /** A run without sources adds rows to held inputs. The rows of any other belong to its own. */
  numberOf(url: string): number | undefined {
    return this.sources.length === 0 ? this.held.numberOf(url) : this.#own.get(url);
  }

  get dropped(): number {
    return this.#droppedBefore.at(-1)!;
  }

  isDropped(input: number): boolean {
    return this.#before(input + 1) > this.#before(input);
  }

  *droppedIn(ranges: Ranges): Generator<number> {
    for (const range of ranges) {
      if (this.#before(range[1] + 1) === this.#before(range[0])) continue;
      for (const input of numbersIn([range])) if (this.isDropped(input)) yield input;
    }
  }

  /** The numbers that these inputs have after the commit, without those that are dropped. */
  renumber(ranges: Ranges): Ranges {
    const moved = ranges.map(([first, last]): Ranges[0] => [
      first - this.#before(first),
      last - this.#before(last + 1),
    ]);
    return mergeRanges([moved.filter(([first, last]) => first <= last)]);
  }

  #before(input: number): number {
    return this.#droppedBefore[Math.min(input, this.held.inputs.length)]!;
  }
}
