import { KiB, MiB } from "../../../support/units.ts";
import type { Input } from "../../files/input.ts";
import { MAX_LINE_BYTES } from "../../files/limits.ts";
import type { Head } from "./head.ts";
import { closingQuote, Scanner } from "./scan.ts";

const FIRST_REACH = 32 * KiB;
/** Lines of one field say nothing by their width, so far more of them must be free of quotes. */
const ONE_COLUMN_REACH = 2 * MiB;
const MIN_REGULAR_SHARE = 0.9;

/**
 * The offset of the first record that starts at or after `byte`, or `undefined` if nothing nearby tells.
 *
 * A line some way back starts either inside quotes or outside them. Both readings are followed up to `byte`, and
 * where they meet the answer is certain. If there is no quote to end the first, regular lines are taken for records.
 * That guess is checked: the split before reads up to this offset, and fails if it arrives inside a field.
 */
export async function recordStart(input: Input, head: Head, byte: number): Promise<number | undefined> {
  if (byte <= head.firstRowByte) return head.firstRowByte;
  if (byte >= input.size) return input.size;
  for (let reach = FIRST_REACH; reach <= 2 * MAX_LINE_BYTES; reach *= 4) {
    const from = Math.max(head.firstRowByte, byte - reach);
    const isLast = byte + reach >= input.size;
    const read = (await input.read(from, byte + reach)).toString("latin1");
    const text = isLast ? read : read.slice(0, read.lastIndexOf("\n") + 1);
    const window = { text, target: byte - from, isLast, givesUp: isLast || reach >= MAX_LINE_BYTES };
    const found = from === head.firstRowByte ? follow(window, 0, head)?.start : settle(window, head, reach);
    if (found !== undefined) return from + found;
  }
  return undefined;
}

interface Window {
  text: string;
  target: number;
  /** The text runs to the file's end. */
  isLast: boolean;
  /** A quote that is still open at the text's end is a broken one. */
  givesUp: boolean;
}

function settle(window: Window, head: Head, reach: number): number | undefined {
  const { text, target } = window;
  const line = text.indexOf("\n") + 1;
  if (line === 0 || line > target) return undefined;
  const outside = follow(window, line, head);
  if (!outside || !head.syntax.quoting) return outside?.start;
  const close = closingQuote(text, line);
  if (close >= 0 && close < target) {
    const inside = follow(
      { ...window, text: `${text.slice(0, line - 1)}"${text.slice(line)}` },
      line - 1,
      head,
    );
    if (inside?.start === outside.start) return outside.start;
  }
  const isTelling = head.names.length > 1 || reach >= ONE_COLUMN_REACH;
  return isTelling && outside.isRegular && !(close >= 0 && close < target) ? outside.start : undefined;
}

function follow(window: Window, from: number, head: Head): { start: number; isRegular: boolean } | undefined {
  const scanner = new Scanner(head.syntax, window.text);
  scanner.end = from;
  let [records, regular] = [0, 0];
  while (scanner.end < window.target) {
    const outcome = scanner.next(window.givesUp);
    if (outcome === "open" || (outcome === "end" && !window.isLast && scanner.end < window.target))
      return undefined;
    // Blank lines may have carried the scanner past the target, to a record that belongs to the next split.
    if (outcome !== "end" && scanner.start >= window.target) scanner.end = scanner.start;
    if (outcome === "end") break;
    records++;
    if (outcome === "record" && scanner.fields.length === head.names.length + Number(head.trailing))
      regular++;
  }
  return { start: scanner.end, isRegular: regular >= MIN_REGULAR_SHARE * records };
}
