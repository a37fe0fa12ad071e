import { type FormatUse, READ_FORMATS, WRITE_FORMATS } from "../schema/formats.ts";
import type { ReadSpec, WriteSpec } from "../schema/io.ts";

/** What is wrong with one field of a `read` or `write`. The message continues a sentence that names the field. */
export interface FieldProblem {
  field: string;
  message: string;
}

type Use = Pick<FormatUse, "options">;

const CUSTOM = "module";
const READ_USES = new Map<string, Use>([...READ_FORMATS, [CUSTOM, { options: ["export", "with"] }]]);
const WRITE_USES = new Map<string, Use>([
  ...WRITE_FORMATS,
  [CUSTOM, { options: ["batchSize", "export", "with"] }],
]);

/** YAML's plain and single-quoted strings leave `\t` as two characters. */
export function delimiterOf(spec: { delimiter?: string }): string | undefined {
  return spec.delimiter === "\\t" || spec.delimiter === "tab" ? "\t" : spec.delimiter;
}

export function readProblems(read: ReadSpec): FieldProblem[] {
  const problems = sharedProblems(read, READ_USES);
  const options = read.format ? READ_FORMATS.get(read.format)!.options : [];
  if (options.includes("count") && read.count === undefined) {
    problems.push({ field: "count", message: "is missing. Give the number of rows." });
  }
  if (options.includes("path") && read.path === undefined) {
    problems.push({
      field: "path",
      message: "is missing. Give a file, a folder, a glob, or a list of them.",
    });
  }
  return [...problems, ...repeats("columns", read.columns), ...repeats("columnNames", read.columnNames)];
}

export function writeProblems(write: WriteSpec): FieldProblem[] {
  const problems = sharedProblems(write, WRITE_USES);
  if (write.format !== undefined && write.path === undefined) {
    problems.push({ field: "path", message: "is missing. Give the folder to write to." });
  }
  const compressions = write.format && WRITE_FORMATS.get(write.format)!.compressions;
  if (compressions && !compressions.includes(write.compression ?? "none")) {
    problems.push({
      field: "compression",
      message: `must be ${compressions.join(" or ")} for ${write.format}.`,
    });
  }
  const hidden = write.partitionBy?.find((name) => /^[_.]/.test(name));
  if (hidden !== undefined) {
    const message = `names "${hidden}", but readers ignore folders that start with _ or a dot. Rename the column.`;
    problems.push({ field: "partitionBy", message });
  }
  return [...problems, ...repeats("partitionBy", write.partitionBy)];
}

function sharedProblems(spec: ReadSpec | WriteSpec, uses: Map<string, Use>): FieldProblem[] {
  if ((spec.format === undefined) === (spec.module === undefined)) return [];
  const kind = spec.format ?? CUSTOM;
  const problems = Object.entries(spec).flatMap(([field, value]) => {
    const kinds = [...uses].flatMap(([name, { options }]) => (options.includes(field) ? name : []));
    if (value === undefined || kinds.length === 0 || kinds.includes(kind)) return [];
    const fix = kind === CUSTOM ? "Pass it under `with`." : `It is for ${kinds.join(", ")}.`;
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
