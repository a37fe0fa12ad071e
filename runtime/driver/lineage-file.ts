import type { PhysicalStage } from "../plan/plan.ts";
import type { Split } from "../protocol/work.ts";
import type { Ledger } from "../scheduler/ledger.ts";
import { storageFor } from "../storage/open.ts";
import { joinUrl } from "../storage/url.ts";
import { JobError } from "../support/errors.ts";
import type { RunEntry } from "./journal/entries.ts";

const LINEAGE_VERSION = 1;
const PREFIX = "_LINEAGE-";

/** What `_SUCCESS`'s split numbers stand for. It lies in the sink, so that it outlives the journal. */
export interface LineageFile {
  version: number;
  job: string;
  run: string;
  code: Record<string, string>;
  /** The manifest's stages that lead to the sink, in order. */
  stages: string[];
  sources: Record<string, Split[]>;
}

interface Sink {
  path: string;
  secretName?: string;
}

export function describeLineage(
  { plan, books }: Ledger,
  { job, run, code }: RunEntry,
  sink: PhysicalStage,
): LineageFile {
  const above = new Set([sink.id]);
  for (const id of above) for (const input of plan.stages[id]!.inputs) above.add(input);
  const stages = plan.stages.filter(({ id }) => above.has(id));
  const sources = stages.filter(({ inputs }) => inputs.length === 0);
  return {
    version: LINEAGE_VERSION,
    job,
    run,
    code,
    stages: stages.flatMap(({ steps }) => steps.map(({ name }) => name)),
    sources: Object.fromEntries(sources.map(({ id, steps }) => [steps[0]!.name, [...books[id]!.splits]])),
  };
}

export async function writeLineage({ path, secretName }: Sink, lineage: LineageFile): Promise<void> {
  await storageFor(path, secretName).write(
    joinUrl(path, PREFIX + lineage.run),
    Buffer.from(JSON.stringify(lineage)),
  );
}

export async function removeOtherLineage({ path, secretName }: Sink, run: string): Promise<void> {
  const storage = storageFor(path, secretName);
  for await (const page of storage.list(path, { namePrefix: PREFIX })) {
    await storage.remove(page.map(({ url }) => url).filter((url) => !url.endsWith(PREFIX + run)));
  }
}

export async function readLineage(folder: string, run: string): Promise<LineageFile> {
  const url = joinUrl(folder, PREFIX + run);
  const lineage = JSON.parse(new TextDecoder().decode(await storageFor(url).read(url))) as LineageFile;
  if (lineage.version <= LINEAGE_VERSION) return lineage;
  throw new JobError(
    "UnsupportedVersion",
    `${url} has version ${lineage.version}, and this Headrace reads up to ${LINEAGE_VERSION}. Upgrade it.`,
  );
}
