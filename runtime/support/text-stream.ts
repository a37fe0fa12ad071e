import { orUndefined } from "./errors.ts";
import { KiB } from "./units.ts";

const PIECE_CHARS = 256 * KiB;

/** Joins many short texts into pieces of UTF-8 that are worth a write. */
export async function* inPieces(texts: Iterable<string>): AsyncGenerator<Uint8Array> {
  let piece = "";
  for (const text of texts) {
    if ((piece += text).length < PIECE_CHARS) continue;
    yield Buffer.from(piece);
    piece = "";
  }
  if (piece) yield Buffer.from(piece);
}

/** UTF-8, or UTF-16 with a byte-order mark, as PowerShell's `>` writes it. `text` is missing if it is invalid. */
export function decodeText(bytes: Uint8Array): { encoding: string; text?: string } {
  const encoding = { "255,254": "UTF-16LE", "254,255": "UTF-16BE" }[bytes.subarray(0, 2).join()] ?? "UTF-8";
  return { encoding, text: orUndefined(() => new TextDecoder(encoding, { fatal: true }).decode(bytes)) };
}

/** The lines of UTF-8 text, which only a line feed ends. */
export async function* linesOf(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string, undefined> {
  const decoder = new TextDecoder();
  let open = "";
  for await (const chunk of chunks) {
    const lines = decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] = open + lines[0]!;
    open = lines.pop()!;
    yield* lines;
  }
  if (open) yield open;
}
