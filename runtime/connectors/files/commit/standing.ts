import type { WriteSpec } from "../../../spec/schema/io.ts";
import { readInputsHead } from "../incremental/inputs-file.ts";
import type { FileSinkSpec } from "../layout/paths.ts";
import { listsRun, peekSuccess } from "../layout/success.ts";

/** Whether a commit in this mode replaces some files and keeps the rest. It stands once `_SUCCESS` lists its run. */
export function replacesSome(mode: WriteSpec["mode"]): boolean {
  return mode === "incremental" || mode === "overwritePartitions";
}

/** Whether a run's commit is in the sink. In an incremental one, later runs may have merged its files into theirs. */
export async function hasCommitted(write: WriteSpec, run: string): Promise<boolean> {
  const sink = write as FileSinkSpec;
  const head = (await peekSuccess(sink.path, sink.secretName))?.head;
  if (!head?.incremental || head.run === run) return listsRun(sink, run);
  return (await readInputsHead(sink, head.run)).runs.some((one) => one.run === run);
}
