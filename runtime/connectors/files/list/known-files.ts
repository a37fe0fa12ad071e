import type { Split } from "../../../protocol/work.ts";
import type { ObjectInfo } from "../../../storage/storage.ts";
import { forEachInTurns } from "../../../support/async.ts";
import { mixText } from "../../../support/hash.ts";
import { UrlMap } from "./url-map.ts";

/** Replaces the checksum of a file's version, which is never 0, once a listing has shown the file. */
const SEEN = 0;

function checksum(version: string): number {
  return mixText(0, version) || 1;
}

function* filesOf(splits: Iterable<Split>): Generator<ObjectInfo> {
  for (const { files } of splits) yield* files;
}

/** The files of a journal's splits, for comparing with a new listing. */
export class KnownFiles {
  readonly #splits: Iterable<Split>;
  readonly #versions = new UrlMap();
  #unseen = 0;

  private constructor(splits: Iterable<Split>) {
    this.#splits = splits;
  }

  static async of(splits: Iterable<Split>): Promise<KnownFiles> {
    const known = new KnownFiles(splits);
    await forEachInTurns(filesOf(splits), ({ url, version }) => {
      if (known.#versions.set(url, checksum(version)) === undefined) known.#unseen++;
    });
    return known;
  }

  has(url: string): boolean {
    return this.#versions.get(url) !== undefined;
  }

  /** Notes that the listing has the file. */
  see({ url, version }: ObjectInfo): "new" | "same" | "changed" {
    const before = this.#versions.get(url);
    if (before === undefined) return "new";
    if (before === SEEN) return "same";
    this.#versions.set(url, SEEN);
    this.#unseen--;
    return before === checksum(version) ? "same" : "changed";
  }

  async forEachUnseen(visit: (url: string) => void): Promise<void> {
    if (this.#unseen === 0) return;
    await forEachInTurns(filesOf(this.#splits), ({ url }) => {
      if (this.#versions.set(url, SEEN) !== SEEN) visit(url);
    });
  }
}
