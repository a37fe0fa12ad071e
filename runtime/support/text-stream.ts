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
