// Whether a dead letter still lacks its rows, in a sink where a later run can replace some of an earlier run's.
import { HeldInputs } from "../../connectors/files/incremental/held.ts";
import type { FileSinkSpec } from "../../connectors/files/layout/paths.ts";
import { LINEAGE_PREFIX, peekSuccess, streamSuccess } from "../../connectors/files/layout/success.ts";
import { UrlMap } from "../../connectors/files/list/url-map.ts";
import type { WriteStep } from "../../protocol/plan.ts";
import { storageFor } from "../../storage/registry.ts";
import { baseName } from "../../storage/url.ts";
import { getOrInsert } from "../../support/iterables.ts";
import { readLineage } from "./lineage-file.ts";

/** `replaced`: its input has been processed again or removed. `unknown`: that may be so, and cannot be told. */
type Standing = "current" | "replaced" | "unknown";

/** Takes the run that skipped the row, and the URL of the row's input. */
type LetterStanding = (run: string, source: string) => Promise<Standing>;

export function letterStanding({ write, incremental }: WriteStep): Promise<LetterStanding> {
  const sink = write as FileSinkSpec;
  return incremental ? byInputs(sink, incremental.isExact) : byPartitions(sink);
}

async function byInputs(write: FileSinkSpec, isExact: boolean): Promise<LetterStanding> {
  const head = (await peekSuccess(write.path, write.secretName))?.head;
  const held = await HeldInputs.load(write, head?.incremental && head.run);
  const runs = new Map<string, Standing>();
  for (const record of held.head?.runs ?? [])
    if (runs.get(record.run) !== "unknown")
      runs.set(record.run, record.held < record.processed ? "unknown" : "current");
  return async (run, source) => {
    // Below a function that may mix rows, a letter's source may be that of another row of its batch.
    if (!isExact) return runs.get(run) ?? "replaced";
    const input = held.numberOf(source);
    return input !== undefined && held.runOf(input).run === run ? "current" : "replaced";
  };
}

async function byPartitions({ path, secretName }: FileSinkSpec): Promise<LetterStanding> {
  const [runs, partial] = [new Set<string>(), new Set<string>()];
  for await (const page of storageFor(path, secretName).list(path, { namePrefix: LINEAGE_PREFIX }))
    for (const { url } of page) runs.add(baseName(url).slice(LINEAGE_PREFIX.length));
  for await (const { files } of streamSuccess(path, secretName))
    for (const file of files) if (file.partial) partial.add(file.run);
  const inputs = new Map<string, Promise<UrlMap>>();
  async function inputsOf(run: string): Promise<UrlMap> {
    const urls = new UrlMap();
    for (const splits of Object.values((await readLineage(path, run, secretName)).sources))
      for (const { files } of splits) for (const { url } of files) urls.set(url, 0);
    return urls;
  }
  return async (run, source) => {
    if (!runs.has(run)) return "replaced";
    // A run's id starts with its time.
    for (const later of [...runs].filter((other) => other > run))
      if ((await getOrInsert(inputs, later, () => inputsOf(later))).get(source) !== undefined)
        return "replaced";
    return partial.has(run) ? "unknown" : "current";
  };
}
