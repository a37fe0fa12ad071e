// The list of inputs that a commit leaves.
import { digest } from "../../../plan/logical/cache-key.ts";
import type { StageVersions } from "../../../plan/versions/changes.ts";
import { mergeRanges, numbersIn } from "../../../protocol/origins.ts";
import type { Attribution } from "./attribution.ts";
import {
  encodeInputs,
  type HeldFile,
  type HeldInput,
  INPUTS_VERSION,
  type RunRecord,
} from "./inputs-file.ts";
import type { Numbering } from "./numbering.ts";

/** The run that commits. */
export interface Maker {
  run: string;
  job: string;
  /** The versions of the stages above the sink that it has run with, the present one last. */
  code: StageVersions[];
  /** A digest of its sources' paths. */
  paths: string;
}

/** `files` have the numbers from before the commit. */
export function nextInputs(
  numbering: Numbering,
  { inputs, tails }: Attribution,
  maker: Maker,
  files: HeldFile[],
): AsyncGenerator<Uint8Array> {
  const { held, sources, counts } = numbering;
  const isAmending = sources.length === 0;
  const amended = new Set(isAmending ? numbersIn(mergeRanges([...inputs.values()])) : []);
  const earlier = held.head?.runs ?? [];
  const firstId = (earlier.at(-1)?.id ?? 0) + 1;
  const made = { run: maker.run, job: maker.job, code: [...new Set(maker.code.map(digest))] };
  const added = (isAmending ? [amended.size] : counts).map((count, at): RunRecord => {
    return { id: firstId + at, ...made, source: sources[at]?.name, processed: count, held: count };
  });
  const runs = [...remainingRuns(numbering), ...added].filter((record) => record.held > 0);
  const present = { code: digest(maker.code.at(-1)), paths: maker.paths };
  // Rows that are added to a few inputs do not settle whether the rest keep the code that made them.
  const latest = (isAmending && held.head?.latest) || present;
  const known = { ...held.head?.code, ...Object.fromEntries(maker.code.map((one) => [digest(one), one])) };
  const keys = new Set([...runs.flatMap(({ code }) => code), latest.code]);
  const code = Object.fromEntries([...keys].map((key) => [key, known[key]!]));

  function* lines(): Generator<string> {
    let input = 0;
    for (const line of held.inputs.lines()) {
      if (amended.has(input)) {
        const [url, version, size, run, own, ...others] = JSON.parse(line) as HeldInput;
        yield JSON.stringify([url, version, size, run, own | tails[input]!, ...others, firstId]);
      } else if (!numbering.isDropped(input)) yield line;
      input++;
    }
    for (const { file, source } of numbering.own())
      yield JSON.stringify([
        file.url,
        file.version,
        file.size,
        firstId + source,
        tails[input++]!,
      ] satisfies HeldInput);
    for (const [path, ranges] of files) yield JSON.stringify([path, numbering.renumber(ranges)]);
  }
  const sizes = { inputs: numbering.length - numbering.dropped, files: files.length };
  return encodeInputs({ version: INPUTS_VERSION, ...sizes, runs, code, latest }, lines());
}

function remainingRuns(numbering: Numbering): RunRecord[] {
  const { head, inputs } = numbering.held;
  const records = new Map(head?.runs.map((record) => [record.id, { ...record }]));
  for (const input of numbering.droppedIn([[0, inputs.length - 1]])) {
    const [, , , run, , ...amendedBy] = inputs.at(input)!;
    for (const id of [run, ...amendedBy]) records.get(id)!.held--;
  }
  return [...records.values()];
}
