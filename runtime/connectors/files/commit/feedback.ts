import type { ReadStep, Step } from "../../../protocol/plan.ts";
import { isInside, joinUrl, relativeUrl } from "../../../storage/url.ts";
import { InvalidJobError } from "../../../support/errors.ts";
import { realUrl } from "../layout/local.ts";
import { extensionOf, isFileSink } from "../layout/paths.ts";
import { pathsOf } from "../layout/pattern.ts";
import { selectionsOf } from "../list/files.ts";

interface Output {
  what: string;
  folder: string;
  /** A name like those that it will hold. */
  sample: string;
  /** Appending to the very folder that is read is no slip. */
  mayBeInput?: boolean;
}

/** Refuses a job whose source would take the job's own output for input, when it is resumed or run again. */
export function checkFeedback(steps: Step[], sources: ReadStep[]): void {
  for (const output of steps.flatMap(outputsOf)) {
    const source = sources.find(({ read }) =>
      pathsOf(read).some((path) => selects(path, read.format, output)),
    );
    if (!source) continue;
    throw new InvalidJobError(
      "SourceReadsOutput",
      `Stage "${source.name}" would read ${output.what} in ${output.folder} when the job is resumed or run again. ` +
        "Narrow its read.path, or write to a folder outside it.",
    );
  }
}

function outputsOf(step: Step): Output[] {
  const { name, skip } = step;
  const outputs: Output[] = [];
  if (skip?.deadLetter !== undefined)
    outputs.push({
      what: `the dead letters of "${name}"`,
      folder: skip.deadLetter,
      sample: `${name}-0.jsonl`,
    });
  // Under errorIfExists, a second run is refused anyway.
  if (step.kind !== "write" || !isFileSink(step.write) || step.write.mode === "errorIfExists") return outputs;
  const { path, mode, partitionBy = [] } = step.write;
  const sample = [...partitionBy.map((key) => `${key}=0`), `part-0.${extensionOf(step.write)}`].join("/");
  return [
    ...outputs,
    { what: `the output of "${name}"`, folder: path, sample, mayBeInput: mode === "append" },
  ];
}

function selects(path: string, format: string | undefined, output: Output): boolean {
  const selection = selectionsOf(path, format)[0]!;
  const [from, to] = [realUrl(selection.folder), realUrl(output.folder)];
  if (!isInside(from, to) || (output.mayBeInput && isInside(to, from))) return false;
  return selection.matches(relativeUrl(from, joinUrl(to, output.sample)));
}
