// Reads stored files by range, with requests running ahead of the decoder.
import { asBuffer } from "../../storage/bytes.ts";
import { storageFor, storeOf } from "../../storage/registry.ts";
import type { ObjectInfo } from "../../storage/storage.ts";
import { KiB, MiB } from "../../support/units.ts";

type InputFile = Pick<ObjectInfo, "url" | "size"> & { version?: string };

export interface Access {
  secretName?: string;
  signal?: AbortSignal;
  onBytes?(bytes: number): void;
}

const MIN_CHUNK_BYTES = 256 * KiB;
const AHEAD_BYTES = 32 * MiB;

/** One source file, pinned to the version that was listed. */
export class Input {
  readonly url: string;
  readonly size: number;
  readonly version: string | undefined;
  readonly #access: Access;
  #whole: Buffer | undefined;

  constructor(file: InputFile, access: Access) {
    this.url = file.url;
    this.size = file.size;
    this.version = file.version;
    this.#access = access;
  }

  /** Fetches the file in one request, which then serves every read. */
  async load(): Promise<this> {
    this.#whole = await this.read(0, this.size);
    return this;
  }

  async read(start: number, wantedEnd: number): Promise<Buffer> {
    const end = Math.min(wantedEnd, this.size);
    if (end <= start) return Buffer.alloc(0);
    if (this.#whole) return this.#whole.subarray(start, end);
    const { secretName, signal } = this.#access;
    const range = end - start === this.size ? {} : { start, end };
    const storage = storageFor(this.url, secretName);
    const bytes = await storage.read(this.url, { ...range, version: this.version, signal });
    this.#access.onBytes?.(bytes.length);
    return asBuffer(bytes);
  }

  /**
   * Ranges rather than one stream: they run in parallel, and a paused task holds no idle connection.
   * Parts of a file that are read side by side each take a `share` of the bytes that are fetched ahead.
   */
  chunks(start = 0, end = this.size, share = 1): AsyncGenerator<Buffer> {
    const { chunkBytes: most, chunks } = storeOf(this.url).readAhead;
    const chunkBytes = Math.max(MIN_CHUNK_BYTES, Math.ceil(most * share));
    function* starts() {
      for (let at = start; at < end; at += chunkBytes) yield at;
    }
    const window = { width: chunks, bytes: Infinity, sizeOf: () => 0 };
    return readAhead(starts(), window, (at) => this.read(at, Math.min(end, at + chunkBytes)));
  }
}

/** Yields what `open` makes of each file, in order. It is called for many small files at once, and for a large one alone. */
export function openAhead<T>(
  files: InputFile[],
  access: Access,
  open: (input: Input) => Promise<T>,
): AsyncGenerator<T> {
  const width = files.reduce((most, { url }) => Math.max(most, storeOf(url).readAhead.files), 1);
  const window = { width, bytes: AHEAD_BYTES, sizeOf: ({ size }: InputFile) => size };
  return readAhead(files, window, (file) => open(new Input(file, access)));
}

interface Window<Item> {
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
