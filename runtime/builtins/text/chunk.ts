import type { Row } from "../../data/types/model.ts";
import type { StageFunction } from "../../protocol/stage-function.ts";
import type { TextChunkArgs } from "../../spec/builtins/text.ts";
import { decodeText } from "../../support/text-stream.ts";
import { countWarning } from "../../support/warnings.ts";
import { countReplaced, replaceColumn, valueIn, wrongValue } from "../row.ts";

/** Best first. A chunk ends after the last match of the first one found in its second half. */
const BREAKS = [/\n\s*\n/g, /\n/g, /[.!?]["')\]]*\s|[。！？]/g, /\s/g];

export function textChunk(): StageFunction<Row, TextChunkArgs> {
  return {
    *call(row, { args, stage }) {
      countReplaced(row, ["chunk"], stage);
      let chunk = 0;
      for (const text of chunksOf(textIn(row, args.column), args.size, args.overlap)) {
        yield { ...replaceColumn(row, args, text), chunk: chunk++ };
      }
      if (chunk === 0)
        countWarning({ stage, count: 1, unit: "row", message: "left out for a blank or null text." });
    },
  };
}

function textIn(row: Row, column: string): string {
  const value = valueIn(row, column) ?? "";
  if (typeof value === "string") return value;
  if (!(value instanceof Uint8Array)) throw wrongValue(column, value, "a string or bytes");
  const { encoding, text } = decodeText(value);
  if (text !== undefined) return text;
  throw new Error(
    `Column "${column}" is not valid ${encoding} text. Convert the file, or skip it with onError.`,
  );
}

/** Trimmed pieces of at most `size` UTF-16 units, which together hold every character but whitespace. */
export function* chunksOf(text: string, size: number, overlap: number): Generator<string> {
  const length = text.trimEnd().length;
  for (let start = skipSpace(text, 0); start < length;) {
    const end = start + size >= length ? length : breakBefore(text, start, size);
    yield text.slice(start, end).trimEnd();
    if (end === length) return;
    start = skipSpace(text, overlapStart(text, Math.max(start + 1, end - overlap), end));
  }
}

function breakBefore(text: string, start: number, size: number): number {
  const from = start + Math.ceil(size / 2);
  const window = text.slice(from, start + size);
  for (const pattern of BREAKS) {
    const last = [...window.matchAll(pattern)].at(-1);
    if (last) return from + last.index + last[0].length;
  }
  return splitsPair(text, start + size) ? start + size - 1 : start + size;
}

/** The first start of a word from `from` on, or `from` itself in text without spaces. */
function overlapStart(text: string, from: number, end: number): number {
  if (from >= end) return end;
  const space = text.slice(from - 1, end).search(/\s/);
  if (space >= 0) return from + space;
  return splitsPair(text, from) ? from + 1 : from;
}

function splitsPair(text: string, at: number): boolean {
  return text.codePointAt(at - 1)! > 0xffff;
}

function skipSpace(text: string, from: number): number {
  const visible = /\S/g;
  visible.lastIndex = from;
  return visible.exec(text)?.index ?? text.length;
}
