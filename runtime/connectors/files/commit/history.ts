import { storageFor } from "../../../storage/registry.ts";
import { joinUrl } from "../../../storage/url.ts";
import { getOrInsert } from "../../../support/iterables.ts";
import type { SinkHistory, Standing } from "../../sink.ts";
import type { FileSinkSpec } from "../layout/paths.ts";
import { LINEAGE_PREFIX } from "../layout/success.ts";
import { listWriterFiles } from "./claim.ts";

/**
 * A run has a folder under `_writers` until nothing can roll it back. Its `_LINEAGE` stays for as long as its rows do,
 * and unlike `_SUCCESS` also tells of a run that had none.
 */
export async function historyOf(write: FileSinkSpec): Promise<SinkHistory> {
  const unfinished = new Set((await listWriterFiles(write)).map(({ run }) => run));
  const known = new Map<string, Promise<Standing>>();
  async function standingOf(run: string): Promise<Standing> {
    if (unfinished.has(run)) return "unfinished";
    const url = joinUrl(write.path, LINEAGE_PREFIX + run);
    return (await storageFor(url, write.secretName).stat(url)) ? "held" : "replaced";
  }
  return (run) => getOrInsert(known, run, () => standingOf(run));
}
