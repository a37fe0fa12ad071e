import type { StagedFile } from "../../protocol/work.ts";
import { storageFor } from "../../storage/registry.ts";
import { MiB } from "../../support/units.ts";
import { type FileSink, stagedUrl } from "./layout/paths.ts";
import { Upload } from "./upload.ts";

const ENDING_FILES = 32;
const ENDING_BYTES = 64 * MiB;

/** The files of one attempt. Their names are its own, so a late write by an old attempt touches nothing that counts. */
export class Staging {
  readonly #write: FileSink;
  readonly #run: string;
  readonly #attempt: string;
  readonly #urls: string[] = [];
  readonly #open = new Set<Upload>();
  readonly #files: StagedFile[] = [];
  readonly #ending: { done: Promise<void>; bytes: number }[] = [];
  readonly #signal: AbortSignal | undefined;
  #aborted = false;

  /** A write that waits for storage must not outlast its attempt. */
  readonly #stop = () => {
    this.#aborted = true;
    for (const upload of this.#open) void upload.abort();
  };

  constructor(write: FileSink, run: string, attempt: string, signal?: AbortSignal) {
    this.#write = write;
    this.#run = run;
    this.#attempt = attempt;
    this.#signal = signal;
    signal?.addEventListener("abort", this.#stop, { once: true });
  }

  begin(): Upload {
    if (this.#aborted) throw new Error("The sink's attempt was stopped.");
    const url = stagedUrl(this.#write, this.#run, this.#attempt, this.#urls.length);
    // An fsync for each of a million small files would take hours. The commit checks their sizes instead.
    const upload = new Upload(url, this.#write.secretName, this.#write.format !== "binary");
    this.#urls.push(url);
    this.#open.add(upload);
    return upload;
  }

  /** Ends a file in the background, and waits only when too many are ending. */
  async end(upload: Upload, file: Omit<StagedFile, "url" | "bytes">): Promise<void> {
    const done = upload.end().then(() => void this.#open.delete(upload));
    done.catch(() => {});
    this.#files.push({ url: upload.url, bytes: upload.bytes, ...file });
    this.#ending.push({ done, bytes: upload.bytes });
    const isFull = () => this.#ending.reduce((sum, { bytes }) => sum + bytes, 0) > ENDING_BYTES;
    while (this.#ending.length > ENDING_FILES || (this.#ending.length > 1 && isFull()))
      await this.#ending.shift()!.done;
  }

  async finish(): Promise<StagedFile[]> {
    for (const { done } of this.#ending.splice(0)) await done;
    this.#signal?.removeEventListener("abort", this.#stop);
    return this.#files;
  }

  async abort(): Promise<void> {
    this.#aborted = true;
    this.#signal?.removeEventListener("abort", this.#stop);
    await Promise.all([...this.#open].map((upload) => upload.abort()));
    // What cannot be removed now goes with the staging folder, at the commit.
    await storageFor(this.#write.path, this.#write.secretName)
      .remove(this.#urls)
      .catch(() => {});
  }
}
