import { randomUUID } from "node:crypto";

/** A string, or a number as JSON and Python's `json` write one. */
const TOKEN = /"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|NaN|-?Infinity/g;
/** Starts the string that stands in for a number. No input can know it. */
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([^"]*)"`, "g");
const INT64_MIN = -(2n ** 63n);
const UINT64_END = 2n ** 64n;

function markNumbers(text: string, isWanted: (token: string) => boolean): string {
  let marked = "";
  let copied = 0;
  TOKEN.lastIndex = 0;
  for (let match = TOKEN.exec(text); match; match = TOKEN.exec(text)) {
    if (match[0] === '"') TOKEN.lastIndex = endOfString(text, match.index);
    else if (isWanted(match[0])) {
      marked += `${text.slice(copied, match.index)}"${MARK}${match[0]}"`;
      copied = TOKEN.lastIndex;
    }
  }
  return marked + text.slice(copied);
}

function endOfString(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let slashes = 0;
    while (text[at - 1 - slashes] === "\\") slashes++;
    if (slashes % 2 === 0) return at + 1;
  }
  return text.length;
}

/** Replaces marked numbers in place. It keeps its own stack, since the depth is not checked yet. */
function revive(root: unknown, convert: (token: string) => unknown): unknown {
  const holder = { root };
  const pending: Record<string, unknown>[] = [holder];
  for (let parent = pending.pop(); parent; parent = pending.pop()) {
    for (const key of Object.keys(parent)) {
      if (key.startsWith(MARK)) throw new SyntaxError("A key is not in quotes");
      const value = parent[key];
      if (typeof value === "object" && value !== null) pending.push(value as Record<string, unknown>);
      else if (typeof value === "string" && value.startsWith(MARK))
        parent[key] = convert(value.slice(MARK.length));
    }
  }
  return holder.root;
}

/** An integer as a row holds it. One that no 64-bit type can hold keeps its digits as text. */
export function integerOf(digits: string): number | bigint | string {
  const rounded = Number(digits);
  if (Number.isSafeInteger(rounded)) return rounded;
  const exact = digits.length <= 20 ? BigInt(digits) : UINT64_END;
  return exact >= INT64_MIN && exact < UINT64_END ? exact : digits;
}

/** Like `JSON.parse`, but slower: large integers keep their digits, and NaN and Infinity are accepted. */
export function parseExact(text: string): unknown {
  const marked = markNumbers(text, (token) => /^-?\d{16,}$|[NI]/.test(token));
  return revive(JSON.parse(marked), (token) => (/[NI]/.test(token) ? Number(token) : integerOf(token)));
}

/** Parses with every number left as it was spelt, for `stringify` to put back. */
export function parseVerbatim(text: string): unknown {
  return JSON.parse(markNumbers(text, () => true));
}

/** Parses with 0.5 for every number that is spelt as a float, such as `2.0`. */
export function parseShowingFloats(text: string): unknown {
  return revive(JSON.parse(markNumbers(text, (token) => /[.eEN]|I/.test(token))), () => 0.5);
}

export function stringify(value: unknown): string {
  const text = JSON.stringify(value, (_, item: unknown) =>
    typeof item === "bigint" ? MARK + String(item) : item,
  );
  return text.replaceAll(MARKED, "$1");
}
