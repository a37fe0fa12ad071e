// Finds the input that each value of the source column names. No value ever names two, so the rows of an input can be
// removed by their values without touching another's.
import { addToRanges, type Ranges } from "../../../protocol/origins.ts";
import type { StagedFile } from "../../../protocol/work.ts";
import { forEachInTurns, mapOrdered } from "../../../support/async.ts";
import { JobError, truncate } from "../../../support/errors.ts";
import type { FileSinkSpec } from "../layout/paths.ts";
import { UrlMap } from "../list/url-map.ts";
import { sourcesOf } from "../write/sources.ts";
import type { HeldInput } from "./inputs-file.ts";
import type { Numbering } from "./numbering.ts";

const READS_IN_FLIGHT = 16;
const MAX_TAIL_PARTS = 30;
const UNMATCHED = 2 ** 32 - 1;
const FIX =
  "Set write.sourceColumn to a column that has each file's URL, or to a new name, which adds one. Then run with --fresh.";

export interface Attribution {
  /** By each staged file's URL: the inputs whose rows it holds. */
  inputs: Map<string, Ranges>;
  /** For each input: the `tails` of a `HeldInput` by which these files name it. */
  tails: Uint32Array;
}

export async function attribute(
  write: FileSinkSpec,
  numbering: Numbering,
  staged: StagedFile[],
): Promise<Attribution> {
  const inputs = new Map<string, Ranges>();
  const tails = new Uint32Array(numbering.length);
  const valuesOf = (files: StagedFile[]) =>
    mapOrdered(files, READS_IN_FLIGHT, async (file) => ({ file, values: await sourcesOf(write, file) }));
  const names = new UrlMap();
  const lengths = new Set<number>();
  const named: StagedFile[] = [];
  for await (const { file, values } of valuesOf(staged)) {
    const numbers = values.map((value) => numbering.numberOf(value));
    if (numbers.includes(undefined)) named.push(file);
    else inputs.set(file.url, rangesOf(numbers as number[]));
    for (const value of values.filter((_, at) => numbers[at] === undefined)) {
      names.set(value, UNMATCHED);
      lengths.add(Math.min(MAX_TAIL_PARTS, value.split("/").length));
    }
  }
  if (named.length > 0) await matchNames(write, numbering, names, lengths, tails);
  for await (const { file, values } of valuesOf(named)) {
    const numbers = values.map((value) => numbering.numberOf(value) ?? names.get(value)!);
    if (numbers.includes(UNMATCHED)) throw namesNoInput(write, values[numbers.indexOf(UNMATCHED)]!);
    inputs.set(file.url, rangesOf(numbers));
  }
  return { inputs, tails };
}

/** Gives each of `names` the number of the input whose URL ends in it. */
async function matchNames(
  write: FileSinkSpec,
  numbering: Numbering,
  names: UrlMap,
  lengths: Set<number>,
  tails: Uint32Array,
) {
  const seen = new UrlMap();
  await forEachInTurns(urlsOf(numbering), ([input, url]) => {
    for (const parts of lengths) {
      const name = tailOf(url, parts);
      if (name === undefined || names.get(name) === undefined) continue;
      if (seen.set(name, 0) !== undefined) throw namesTwo(write, numbering, name, url);
      if (numbering.numberOf(url) !== input) continue;
      names.set(name, input);
      tails[input]! |= 1 << parts;
    }
  });
}

/** The inputs that the sink will hold. */
function* urlsOf(numbering: Numbering): Generator<[number, string]> {
  let input = 0;
  for (const [url] of numbering.held.inputs) {
    if (!numbering.isDropped(input)) yield [input, url];
    input++;
  }
  for (const { file } of numbering.own()) yield [input++, file.url];
}

function tailOf(url: string, parts: number): string | undefined {
  let start = url.length;
  for (let left = parts; left > 0 && start >= 0; left--)
    start = start === 0 ? -1 : url.lastIndexOf("/", start - 1);
  return start < 0 ? undefined : url.slice(start + 1);
}

/** Every value by which rows may name a held input. */
export function namesOf([url, , , , tails]: HeldInput): string[] {
  const names = [url];
  for (let parts = 1; tails >> parts > 0; parts++) if ((tails >> parts) & 1) names.push(tailOf(url, parts)!);
  return names;
}

function rangesOf(numbers: number[]): Ranges {
  const ranges: Ranges = [];
  for (const number of Uint32Array.from(numbers).sort()) addToRanges(ranges, number);
  return ranges;
}

export function namesNoInput({ path, sourceColumn }: FileSinkSpec, value: string): JobError {
  return new JobError(
    "InvalidSourceColumn",
    `The column "${sourceColumn}" must name each row's input file for the incremental sink ${path}, but ` +
      `${JSON.stringify(truncate(value, 200))} is neither the URL of an input of this run nor its last parts. ${FIX}`,
  );
}

function namesTwo(
  { path, sourceColumn }: FileSinkSpec,
  numbering: Numbering,
  name: string,
  second: string,
): JobError {
  let first = "";
  for (const [, url] of urlsOf(numbering)) if (url.endsWith(`/${name}`)) first ||= url;
  return new JobError(
    "InvalidSourceColumn",
    `The column "${sourceColumn}" must name each row's input file for the incremental sink ${path}, but ` +
      `${JSON.stringify(name)} names both ${first} and ${second}. ${FIX}`,
  );
}
