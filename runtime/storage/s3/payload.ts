import { ClientRequest } from "node:http";
import { Readable } from "node:stream";
import { KiB, MiB } from "../../support/units.ts";
import { totalLength } from "../bytes.ts";

/** A body below this size is hashed and signed. A larger one is streamed, which takes a third of the CPU. */
export const STREAMED_BYTES = 256 * KiB;
/** The store taking a slice is the sign that an upload has not stalled. */
const SLICE_BYTES = MiB;
/** Some proxies never answer `Expect: 100-continue`. */
const CONTINUE_MS = 1000;

/**
 * A body that waits for the store's go-ahead. A refusal in the middle of it would arrive as a broken pipe,
 * and be retried. The SDK sends `Expect`, but does not wait on connections that are kept alive.
 */
class Upload extends Readable {
  readonly #slices: Iterator<Uint8Array, undefined>;

  constructor(slices: Iterator<Uint8Array, undefined>) {
    super();
    this.#slices = slices;
  }

  override _read(): void {
    this.push(this.#slices.next().value ?? null);
  }

  override pipe<T extends NodeJS.WritableStream>(request: T): T {
    if (!(request instanceof ClientRequest) || !request.hasHeader("expect")) return super.pipe(request);
    const cancel = () => {
      clearTimeout(timer);
      request.off("continue", send);
    };
    const send = () => {
      cancel();
      super.pipe(request);
    };
    const timer = setTimeout(send, CONTINUE_MS);
    request.once("continue", send).once("response", cancel).once("close", cancel);
    return request;
  }
}

function* slicesOf(pieces: Uint8Array[], moved: () => void): Generator<Uint8Array, undefined> {
  for (const piece of pieces) {
    for (let at = 0; at < piece.length; at += SLICE_BYTES) {
      moved();
      yield piece.subarray(at, at + SLICE_BYTES);
    }
  }
}

/** The body of one attempt. Large pieces are not copied. */
export function payload(
  pieces: Uint8Array[],
  moved: () => void,
): { ContentLength: number; Body: Buffer | Readable } {
  const ContentLength = totalLength(pieces);
  const Body = ContentLength < STREAMED_BYTES ? Buffer.concat(pieces) : new Upload(slicesOf(pieces, moved));
  return { ContentLength, Body };
}
