import { storageFor } from "../../storage/registry.ts";
import type { ObjectInfo } from "../../storage/storage.ts";
import { isS3Url } from "../../storage/url.ts";
import { KiB, MiB } from "../../support/units.ts";
import { readAhead } from "./read-ahead.ts";

type InputFile = Pick<ObjectInfo, "url" | "size"> & { version?: string };

export interface Access {
  secretName?: string;
  signal?: AbortSignal;
  onBytes?(bytes: number): void;
}

/** S3 needs many requests in flight to hide its latency. A folder is best read just before use. */
const REMOTE = { chunkBytes: 4 * MiB, chunks: 4, files: 64 };
const LOCAL = { chunkBytes: 256 * KiB, chunks: 1, files: 2 };
const AHEAD_BYTES = 32 * MiB;

export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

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
    const { chunkBytes: most, chunks } = isS3Url(this.url) ? REMOTE : LOCAL;
    const chunkBytes = Math.max(LOCAL.chunkBytes, Math.ceil(most * share));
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
  const width = files.some(({ url }) => isS3Url(url)) ? REMOTE.files : LOCAL.files;
  const window = { width, bytes: AHEAD_BYTES, sizeOf: ({ size }: InputFile) => size };
  return readAhead(files, window, (file) => open(new Input(file, access)));
}
