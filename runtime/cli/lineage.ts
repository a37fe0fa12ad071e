import { readLineage } from "../driver/lineage-file.ts";
import { readSuccess, type Success, type SuccessFile } from "../formats/commit.ts";
import type { Split } from "../protocol/work.ts";
import { formatRanges, type Ranges } from "../scheduler/ranges.ts";
import { relativeUrl, resolveUrl } from "../storage/url.ts";
import { JobError } from "../support/errors.ts";
import { count, formatBytes } from "../support/units.ts";
import { EXIT, parseCommand } from "./options.ts";
import { printable } from "./progress/text.ts";

const MAX_INPUTS_SHOWN = 20;

const COMMAND = {
  name: "lineage",
  operands: ["PATH"],
  about: "Shows where an output file came from. PATH is the file, or a sink's folder for all its files.",
  options: { json: { type: "boolean", help: "Print JSON, with every input" } },
} as const;

interface Provenance {
  file: string;
  rows: number;
  bytes: number;
  job: string;
  run: string;
  stages: string[];
  code: Record<string, string>;
  sources: { name: string; ranges: string; splits: (Split & { split: number })[] }[];
}

export async function main(args: string[]): Promise<number> {
  const { values, operands } = parseCommand(COMMAND, args);
  const url = resolveUrl(process.cwd(), operands[0]!).replace(/\/+$/, "");
  const { folder, success } = await findSink(url);
  const path = url === folder ? "" : relativeUrl(folder, url);
  const files = success.files.filter((file) => path === "" || `${file.path}/`.startsWith(`${path}/`));
  if (files.length === 0 && path !== "") {
    throw new JobError(
      "NotAnOutput",
      `${folder}/_SUCCESS does not list ${path}. Name one of the files that it lists.`,
    );
  }
  const found: Provenance[] = [];
  for (const run of new Set(files.map((file) => file.run))) {
    const { job, stages, code, sources } = await readLineage(folder, run);
    for (const file of files.filter((one) => one.run === run)) {
      const { rows, bytes } = file;
      found.push({
        file: `${folder}/${file.path}`,
        rows,
        bytes,
        job,
        run,
        stages,
        code,
        sources: sourcesOf(file, sources),
      });
    }
  }
  console.log(values.json ? JSON.stringify(found, null, 2) : found.map(describe).join("\n\n"));
  return EXIT.done;
}

/** Under `partitionBy` the sink's folder is some levels up. */
async function findSink(url: string): Promise<{ folder: string; success: Success }> {
  for (
    let folder = url;
    /[^/]\/[^/]|^\/[^/]|\/\/[^/]/.test(folder);
    folder = folder.replace(/\/?[^/]+$/, "")
  ) {
    const success = await readSuccess(folder);
    if (success) return { folder, success };
  }
  throw new JobError(
    "NotAnOutput",
    `No folder of ${url} has a _SUCCESS by Headrace. Name the output of a finished job.`,
  );
}

function sourcesOf({ origins }: SuccessFile, sources: Record<string, Split[]>): Provenance["sources"] {
  const numbers = (ranges: Ranges) =>
    ranges.flatMap(([from, to]) => Array.from({ length: to - from + 1 }, (_, at) => from + at));
  return Object.entries(origins).map(([name, ranges]) => ({
    name,
    ranges: formatRanges(ranges),
    splits: numbers(ranges).map((split) => ({ split, ...sources[name]![split]! })),
  }));
}

function describe({ file, rows, bytes, job, run, stages, code, sources }: Provenance): string {
  const lines = [
    `${file}: ${count(rows, "row")}, ${formatBytes(bytes)}`,
    `  job     ${job}, run ${run}`,
    `  stages  ${stages.join(", ")}`,
    ...Object.entries(code).map(([name, digest]) => `  code    ${name} (${digest.slice(0, 12)})`),
  ];
  for (const { name, ranges, splits } of sources) {
    const inputs = [...new Set(splits.flatMap(inputsOf))];
    lines.push(`  source  ${name}, ${splits.length === 1 ? "split" : "splits"} ${ranges}`);
    lines.push(...inputs.slice(0, MAX_INPUTS_SHOWN).map((input) => `            ${input}`));
    if (inputs.length > MAX_INPUTS_SHOWN)
      lines.push(`            and ${inputs.length - MAX_INPUTS_SHOWN} more (see --json)`);
  }
  return lines.map(printable).join("\n");
}

function inputsOf({ files, part }: Split): string[] {
  return files.length > 0
    ? files.map(({ url, version }) => `${url} (version ${version})`)
    : [JSON.stringify(part)];
}
