import { delimiterOf } from "../../spec/io-checks.ts";

export interface CsvStyle {
  delimiter: string;
  needsQuotes: RegExp;
}

/** With one column no delimiter shows, so any that a reader might guess is quoted. */
export function csvStyle(write: { delimiter?: string }, columns: number): CsvStyle {
  const delimiter = delimiterOf(write) ?? ",";
  const code = delimiter.charCodeAt(0).toString(16).padStart(2, "0");
  const special = `["\\r\\n\\x${code}${columns === 1 ? ",;|\\t" : ""}]`;
  return { delimiter, needsQuotes: new RegExp(`${special}|^$|^[\\s\\uFEFF]`) };
}

/** Null is an empty field and an empty text is `""`. A lone null is `""` too, since readers skip a blank line. */
export function csvLine(fields: (string | null)[], { delimiter, needsQuotes }: CsvStyle): string {
  let line = "";
  for (let at = 0; at < fields.length; at++) {
    const field = fields[at] as string | null;
    if (at > 0) line += delimiter;
    if (field !== null) line += needsQuotes.test(field) ? `"${field.replaceAll('"', '""')}"` : field;
  }
  return line === "" ? '""\n' : `${line}\n`;
}

export function guardFormula(text: string): string {
  return /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/.test(text) ? `'${text}` : text;
}
