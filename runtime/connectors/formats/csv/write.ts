import { delimiterOf } from "../../../spec/validate/io-options.ts";

export interface CsvStyle {
  delimiter: string;
  needsQuotes: RegExp;
  /** The line of a file of one column whose value is null. */
  loneNull: string;
}

/** Many readers skip a blank line, so a lone null is `""` in a column where that cannot be a value. */
export function quotesLoneNull(type: string): boolean {
  return /^(u?int|float|bool)/.test(type);
}

/** With one column no delimiter shows, so any that a reader might guess is quoted. */
export function csvStyle(write: { delimiter?: string }, columns: readonly { type: string }[]): CsvStyle {
  const delimiter = delimiterOf(write) ?? ",";
  const code = delimiter.charCodeAt(0).toString(16).padStart(2, "0");
  const special = `["\\r\\n\\x${code}${columns.length === 1 ? ",;|\\t" : ""}]`;
  const loneNull = columns.some(({ type }) => quotesLoneNull(type)) ? '""\n' : "\n";
  return { delimiter, needsQuotes: new RegExp(`${special}|^$|^[\\s\\uFEFF]`), loneNull };
}

/** Null is an empty field and an empty text is `""`. */
export function csvLine(fields: (string | null)[], { delimiter, needsQuotes, loneNull }: CsvStyle): string {
  let line = "";
  for (let at = 0; at < fields.length; at++) {
    const field = fields[at] as string | null;
    if (at > 0) line += delimiter;
    if (field !== null) line += needsQuotes.test(field) ? `"${field.replaceAll('"', '""')}"` : field;
  }
  return line === "" ? loneNull : `${line}\n`;
}

export function guardFormula(text: string): string {
  return /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/.test(text) ? `'${text}` : text;
}
