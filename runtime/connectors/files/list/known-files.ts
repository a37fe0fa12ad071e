import { setImmediate } from "node:timers/promises";
import type { Split } from "../../../protocol/work.ts";
import type { ObjectInfo } from "../../../storage/storage.ts";
import { mixText } from "../../../support/hash.ts";
import { UrlMap } from "./url-map.ts";

/** A walk over millions of files lets timers and messages through this often. */
const FILES_PER_TURN = 10_000;
/** Replaces the checksum of a file's version, which is never 0, once a listing has shown the file. */
const SEEN = 0;

function checksum(version: string): number {
  return mixText(0, version) || 1;
}

async function forEachFile(splits: Iterable<Split>, visit: (file: ObjectInfo) => void): Promise<void> {
  let visited = 0;
  for (const { files } of splits) {
    for (const file of files) {
      visit(file);
      if (++visited % FILES_PER_TURN === 0) await setImmediate();
    }
  }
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
    await forEachFile(splits, ({ url, version }) => {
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
    await forEachFile(this.#splits, ({ url }) => {
      if (this.#versions.set(url, SEEN) !== SEEN) visit(url);
    });
  }
}
