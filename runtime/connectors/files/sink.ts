// The sink of every format of files. Attempts stage files in a hidden folder, and the commit moves them into place and
// lists them in `_SUCCESS`. A worker writes and the driver commits, so each loads only its half.
import type { WriteSpec } from "../../spec/schema/io.ts";
import { lazy } from "../../support/async.ts";
import type { Sink } from "../sink.ts";
import type { FileFormatLookup } from "./format.ts";
import type { FileSinkSpec } from "./layout/paths.ts";
import { planCompactions } from "./write/plan-compactions.ts";

const writing = lazy(() => import("./write/table-writer.ts"));
const committing = lazy(() => import("./commit/index.ts"));

export function fileSink(lookUp: FileFormatLookup): Sink {
  const formatOf = (write: WriteSpec) => lookUp(write.format!)!.write!;
  return {
    write: async (step, options) => (await writing()).openWriter(formatOf(step.write), step, options),
    commit: async (commits) => (await committing()).commitAll(commits, formatOf),
    abort: async (write: FileSinkSpec, writer, cause) => (await committing()).rollBack(write, writer, cause),
    check: async (plan, options) => (await committing()).checkFileSinks(plan, options, lookUp),
    history: async (write: FileSinkSpec) => (await committing()).historyOf(write),
    compaction: {
      plan: (write, files, schema) => planCompactions(formatOf(write), write, files, schema),
      async run(step, compaction, options) {
        const { compactFiles } = await import("./write/compact.ts");
        return compactFiles(lookUp(step.write.format!)!, step, compaction, options);
      },
    },
    claims: {
      open: async (write: FileSinkSpec, writer, purpose) =>
        (await committing()).openClaim(write, writer, purpose),
      release: async (write: FileSinkSpec, run) => (await committing()).releaseRun(write, run),
      owners: async (write: FileSinkSpec) =>
        (await (await committing()).listClaims(write)).map(({ owner }) => owner),
      isCommitting: async (write: FileSinkSpec, run) =>
        (await (await committing()).readRecord(write, run)) !== undefined,
    },
  };
}
