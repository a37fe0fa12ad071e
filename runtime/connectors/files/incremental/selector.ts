import type { Delta, InputCounts } from "../../../protocol/journal.ts";
import { addToRanges, type Ranges } from "../../../protocol/origins.ts";
import type { ObjectInfo } from "../../../storage/storage.ts";
import { forEachInTurns } from "../../../support/async.ts";
import { indexesOf } from "../../../support/iterables.ts";
import type { FileSelector } from "../../source.ts";
import { UrlMap } from "../list/url-map.ts";
import type { HeldInputs } from "./held.ts";
import type { RunRecord } from "./inputs-file.ts";

/** An incremental sink below the source. */
export interface Holder {
  name: string;
  held: HeldInputs;
  removes: boolean;
  /** Whether the inputs of an earlier run are processed again, although they have not changed. */
  redoes(run: RunRecord): boolean;
}

/** Wants the files of one source that any of its sinks lacks, or holds in another version. */
export class DeltaSelector implements FileSelector {
  readonly allowsNoFiles: boolean;
  readonly #source: string;
  readonly #sinks: (Holder & { seen: Uint8Array })[];
  readonly #counts: InputCounts = { new: 0, changed: 0, removed: 0, unchanged: 0 };
  readonly #searched: ((url: string) => boolean)[] = [];

  constructor(source: string, sinks: Holder[]) {
    this.#source = source;
    this.#sinks = sinks.map((sink) => ({ ...sink, seen: new Uint8Array(sink.held.inputs.length) }));
    // An inbox may be empty on some nights. But a disk that is not mounted must never pass for deleted files.
    this.allowsNoFiles = sinks.every(({ held, removes }) => held.inputs.length > 0 && !removes);
  }

  wants({ url, version }: ObjectInfo): boolean {
    let state: keyof InputCounts = "unchanged";
    for (const sink of this.#sinks) {
      const input = sink.held.numberOf(url);
      if (input === undefined) {
        if (state === "unchanged") state = "new";
        continue;
      }
      sink.seen[input] = 1;
      if (!sink.held.hasVersion(input, version) || sink.redoes(sink.held.runOf(input))) state = "changed";
    }
    this.#counts[state]++;
    return state !== "unchanged";
  }

  onSearched(covers: (url: string) => boolean): void {
    this.#searched.push(covers);
  }

  /**
   * For a listing that has ended. A held input is gone only if the listing would have shown it. `outside` counts the
   * source's other held inputs, in the sinks that remove rows.
   */
  async finish(): Promise<Delta & { outside: number }> {
    const removed = new UrlMap();
    const counts = { ...this.#counts };
    const gone: [string, Ranges][] = [];
    let outside = 0;
    for (const { name, held, seen } of this.#sinks.filter(({ removes }) => removes)) {
      const ranges: Ranges = [];
      let unsearched = 0;
      await forEachInTurns(indexesOf(seen, 0), (input) => {
        const [url] = held.inputs.at(input)!;
        if (this.#searched.some((covers) => covers(url))) {
          addToRanges(ranges, input);
          if (removed.set(url, 0) === undefined) counts.removed++;
        } else if (held.runOf(input).source === this.#source) unsearched++;
      });
      gone.push([name, ranges]);
      outside = Math.max(outside, unsearched);
    }
    return { counts, gone: Object.fromEntries(gone), outside };
  }
}
