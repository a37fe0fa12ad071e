// The formats that a manifest can name, with what validation and planning must know of each. Their code lies in
// runtime/connectors, whose registry does not compile unless it has the same formats.

/** One direction of a format. */
export interface FormatUse {
  /** The fields of `read` or `write` that it takes, besides those that no format lists, which all take. */
  options: string[];
  /** The values of `write.compression` that it takes, if not all. */
  compressions?: string[];
  /** A task's buffers, with what is fetched ahead. Measured with bench/formats/footprint.ts. */
  memoryMiB: number;
}

const READ = { options: ["path", "columns", "pathColumn", "hivePartitions"], memoryMiB: 40 };
const WRITE = { options: ["path", "partitionBy", "targetFileSize"], memoryMiB: 16 };
const READ_TEXT = withOptions(READ, "encoding");
const WRITE_TEXT = { ...withOptions(WRITE, "compression"), compressions: ["none", "gzip"] };
const CSV = ["delimiter", "quoting", "header", "columnNames", "skipLines", "nullValues", "decimalComma"];

/** A format of rows in files, with no options of its own, is `{ read: READ, write: WRITE }`. */
const FORMATS = {
  range: { read: { options: ["count"], memoryMiB: 0 } },
  files: { read: { options: ["path"], memoryMiB: 0 } },
  binary: {
    read: { options: ["path"], memoryMiB: 32 },
    write: { options: ["path", "partitionBy", "bytesColumn", "nameColumn", "extension"], memoryMiB: 16 },
  },
  text: { read: { ...READ, options: ["path", "pathColumn", "hivePartitions", "encoding"] } },
  csv: {
    read: withOptions(READ_TEXT, ...CSV),
    write: withOptions(WRITE_TEXT, "delimiter", "escapeFormulas"),
  },
  jsonl: { read: READ_TEXT, write: WRITE_TEXT },
  json: { read: withOptions(READ_TEXT, "rowsKey") },
  parquet: {
    read: { ...READ, memoryMiB: 100 },
    write: { ...withOptions(WRITE, "compression"), memoryMiB: 110 },
  },
  arrow: { read: { ...READ, memoryMiB: 64 }, write: { ...WRITE, memoryMiB: 50 } },
} satisfies Record<string, { read: FormatUse; write?: FormatUse }>;

export type FormatName = keyof typeof FORMATS;
export type WritableFormatName = {
  [Name in FormatName]: (typeof FORMATS)[Name] extends { write: FormatUse } ? Name : never;
}[FormatName];

export const READ_FORMATS = usesOf<FormatName>("read");
export const WRITE_FORMATS = usesOf<WritableFormatName>("write");

function withOptions(use: FormatUse, ...options: string[]): FormatUse {
  return { ...use, options: [...use.options, ...options] };
}

function usesOf<Name extends FormatName>(direction: "read" | "write"): Map<Name, FormatUse> {
  const formats = Object.entries<{ read: FormatUse; write?: FormatUse }>(FORMATS);
  return new Map(
    formats.flatMap(([name, uses]) => (uses[direction] ? [[name as Name, uses[direction]]] : [])),
  );
}

/** YAML's plain and single-quoted strings leave `\t` as two characters. */
export function delimiterOf(spec: { delimiter?: string }): string | undefined {
  return spec.delimiter === "\\t" || spec.delimiter === "tab" ? "\t" : spec.delimiter;
}
