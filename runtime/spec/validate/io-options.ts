import type { ReadSpec, WriteSpec } from "../schema/io.ts";

/** What is wrong with one field of a `read` or `write`. The message continues a sentence that names the field. */
export interface FieldProblem {
  field: string;
  message: string;
}

const TEXT = ["text", "csv", "jsonl", "json"];
const TABLES = ["csv", "jsonl", "json", "parquet", "arrow"];
const CUSTOM = "module";

/** The formats that each option applies to. */
const READ_OPTIONS: Partial<Record<keyof ReadSpec, string[]>> = {
  path: ["files", "binary", "text", ...TABLES],
  count: ["range"],
  columns: TABLES,
  pathColumn: ["text", ...TABLES],
  hivePartitions: ["text", ...TABLES],
  encoding: TEXT,
  delimiter: ["csv"],
  quoting: ["csv"],
  header: ["csv"],
  columnNames: ["csv"],
  skipLines: ["csv"],
  nullValues: ["csv"],
  decimalComma: ["csv"],
  rowsKey: ["json"],
  export: [CUSTOM],
  with: [CUSTOM],
};

const WRITE_OPTIONS: Partial<Record<keyof WriteSpec, string[]>> = {
  path: ["parquet", "jsonl", "csv", "arrow", "binary"],
  partitionBy: ["parquet", "jsonl", "csv", "arrow", "binary"],
  targetFileSize: ["parquet", "jsonl", "csv", "arrow"],
  compression: ["parquet", "jsonl", "csv"],
  delimiter: ["csv"],
  escapeFormulas: ["csv"],
  bytesColumn: ["binary"],
  nameColumn: ["binary"],
  extension: ["binary"],
  batchSize: [CUSTOM],
  export: [CUSTOM],
  with: [CUSTOM],
};

/** YAML's plain and single-quoted strings leave `\t` as two characters. */
export function delimiterOf(spec: { delimiter?: string }): string | undefined {
  return spec.delimiter === "\\t" || spec.delimiter === "tab" ? "\t" : spec.delimiter;
}

export function readProblems(read: ReadSpec): FieldProblem[] {
  const problems = sharedProblems(read, READ_OPTIONS);
  if (read.format === "range" && read.count === undefined) {
    problems.push({ field: "count", message: "is missing. Give the number of rows." });
  }
  if (read.format !== undefined && read.format !== "range" && read.path === undefined) {
    problems.push({
      field: "path",
      message: "is missing. Give a file, a folder, a glob, or a list of them.",
    });
  }
  return [...problems, ...repeats("columns", read.columns), ...repeats("columnNames", read.columnNames)];
}

export function writeProblems(write: WriteSpec): FieldProblem[] {
  const problems = sharedProblems(write, WRITE_OPTIONS);
  if (write.format !== undefined && write.path === undefined) {
    problems.push({ field: "path", message: "is missing. Give the folder to write to." });
  }
  const isText = write.format === "csv" || write.format === "jsonl";
  if (isText && !["none", "gzip"].includes(write.compression ?? "none")) {
    problems.push({ field: "compression", message: `must be none or gzip for ${write.format}.` });
  }
  const hidden = write.partitionBy?.find((name) => /^[_.]/.test(name));
  if (hidden !== undefined) {
    const message = `names "${hidden}", but readers ignore folders that start with _ or a dot. Rename the column.`;
    problems.push({ field: "partitionBy", message });
  }
  return [...problems, ...repeats("partitionBy", write.partitionBy)];
}

function sharedProblems(spec: ReadSpec | WriteSpec, options: Record<string, string[]>): FieldProblem[] {
  if ((spec.format === undefined) === (spec.module === undefined)) return [];
  const kind = spec.format ?? CUSTOM;
  const problems = Object.entries(spec).flatMap(([field, value]) => {
    const kinds = options[field];
    if (value === undefined || !kinds || kinds.includes(kind)) return [];
    const fix = kind === CUSTOM ? "Pass it under `with`." : `It is for ${[...new Set(kinds)].join(", ")}.`;
    return [{ field, message: `does not apply to ${spec.format ?? "a module"}. ${fix}` }];
  });
  if (spec.module?.endsWith(".py")) {
    const message = "must be TypeScript or JavaScript. For Python, use a flatMap or mapBatches stage.";
    problems.push({ field: "module", message });
  }
  const delimiter = delimiterOf(spec) ?? ",";
  if (delimiter.length > 1 || delimiter > "~" || `"\r\n`.includes(delimiter)) {
    problems.push({
      field: "delimiter",
      message: 'must be one ASCII character other than ", or the word tab.',
    });
  }
  return problems;
}

function repeats(field: string, names: string[] = []): FieldProblem[] {
  const seen = new Set<string>();
  const twice = names.find((name) => seen.has(name) || !seen.add(name));
  return twice === undefined ? [] : [{ field, message: `names "${twice}" twice. Remove one.` }];
}
