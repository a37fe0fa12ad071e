import { formatBytes } from "../../../support/units.ts";
import { MAX_LINE_BYTES } from "../../files/limits.ts";
import { DamagedFile } from "../../files/read/items.ts";

const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const OPEN_ARRAY = 0x5b;
const OPEN_OBJECT = 0x7b;
const CLOSE_ARRAY = 0x5d;
const CLOSE_OBJECT = 0x7d;
const SPACE = 0x20;

/**
 * Cuts a JSON document into the texts of its rows without parsing them: the elements of a top-level array,
 * top-level objects one after another, or the elements of the array under `rowsKey`.
 */
export class ElementCutter {
  readonly #rowsKey: string | undefined;
  #depth = 0;
  #inString = false;
  #escaped = false;
  /** The depth just inside the array of rows, while in it. */
  #rowsDepth = -1;
  /** What is being collected: a row, or a string that may be `rowsKey`. */
  #open: "row" | "key" | undefined;
  #pieces: Buffer[] = [];
  #bytes = 0;
  #from = 0;
  #lastKey: unknown;
  #foundRows = false;

  constructor(rowsKey: string | undefined) {
    this.#rowsKey = rowsKey;
  }

  /** The rows that end in this chunk. */
  *push(chunk: Buffer): Generator<Buffer> {
    this.#from = 0;
    for (let at = 0; at < chunk.length; at++) {
      if (this.#inString) {
        at = this.#passString(chunk, at);
        if (!this.#inString && this.#open === "key") this.#lastKey = parseKey(this.#close(chunk, at + 1));
      } else if (chunk[at]! > SPACE) {
        const row = this.#step(chunk, at);
        if (row) yield row;
      }
    }
    if (this.#open) this.#keep(chunk.subarray(this.#from));
  }

  end(): void {
    if (this.#depth > 0 || this.#inString)
      throw new DamagedFile("The JSON ends before its last value is complete.");
    if (this.#rowsKey === undefined || this.#foundRows || this.#lastKey === undefined) return;
    throw new DamagedFile(`The top-level object has no array under "${this.#rowsKey}". Check read.rowsKey.`);
  }

  /** Returns the position of the closing quote, or the chunk's end. */
  #passString(chunk: Buffer, at: number): number {
    if (this.#escaped) at++;
    for (; at < chunk.length; at++) {
      const byte = chunk[at];
      if (byte === BACKSLASH) at++;
      else if (byte === QUOTE) break;
    }
    this.#inString = at >= chunk.length;
    this.#escaped = at > chunk.length;
    return at;
  }

  #step(chunk: Buffer, at: number): Buffer | undefined {
    const byte = chunk[at]!;
    if (this.#depth === this.#rowsDepth && (byte === COMMA || byte === CLOSE_ARRAY)) {
      if (byte === CLOSE_ARRAY) [this.#depth, this.#rowsDepth] = [this.#depth - 1, -1];
      return this.#open ? this.#close(chunk, at) : undefined;
    }
    if (!this.#open) this.#begin(byte, at);
    if (byte === QUOTE) this.#inString = true;
    else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) this.#depth++;
    else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) {
      if (this.#depth-- === this.#rowsDepth)
        throw new DamagedFile("Not valid JSON: a } closes the array of rows.");
      if (this.#depth === 0 && this.#open) return this.#close(chunk, at + 1);
    }
    return undefined;
  }

  #begin(byte: number, at: number): void {
    this.#from = at;
    const isWrapped = this.#rowsKey !== undefined;
    if (this.#depth === this.#rowsDepth) this.#open = "row";
    else if (
      byte === OPEN_ARRAY &&
      (this.#depth === 0 || (this.#depth === 1 && this.#lastKey === this.#rowsKey))
    ) {
      this.#rowsDepth = this.#depth + 1;
      this.#foundRows = true;
    } else if (this.#depth === 1 && byte === QUOTE) this.#open = "key";
    else if (this.#depth > 0 || byte === COMMA) return;
    else if (byte !== OPEN_OBJECT) {
      throw new DamagedFile(`Not valid JSON: expected [ or {, but found "${String.fromCharCode(byte)}".`);
    } else if (!isWrapped) this.#open = "row";
  }

  #keep(piece: Buffer): void {
    this.#pieces.push(piece);
    if ((this.#bytes += piece.length) <= MAX_LINE_BYTES) return;
    throw new DamagedFile(
      `One value is larger than the limit of ${formatBytes(MAX_LINE_BYTES)}. ` +
        "If the rows are an array inside an object, name its key in read.rowsKey.",
    );
  }

  #close(chunk: Buffer, end: number): Buffer {
    this.#keep(chunk.subarray(this.#from, end));
    const pieces = this.#pieces;
    [this.#open, this.#pieces, this.#bytes] = [undefined, [], 0];
    return pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces);
  }
}

function parseKey(quoted: Buffer): unknown {
  try {
    return JSON.parse(quoted.toString());
  } catch {
    return null;
  }
}
