import type { Table } from "apache-arrow";
import { castTable, concatTables } from "../../data/convert/table.ts";
import { columnsOf } from "../../data/types/arrow-schema.ts";
import { mergeColumns, sameColumns } from "../../data/types/merge.ts";
import type { Columns } from "../../data/types/model.ts";
import { POD_IP_ENV } from "../../protocol/executor-env.ts";
import type { ServeStep } from "../../protocol/plan.ts";
import type { StagedFile } from "../../protocol/work.ts";
import { BatchServer } from "../../serve/server/server.ts";
import { mix, mixInteger, mixText } from "../../support/hash.ts";
import { type Chunk, declaredTableOf } from "../chunk.ts";
import type { OriginFile } from "../origins.ts";
import type { AttemptScope } from "./scope.ts";

/** A worker that serves does nothing else, and ends with its server. */
let server: BatchServer | undefined;
/** The columns of all that it has served. Types may widen from batch to batch, but never narrow again. */
let columns: Columns = [];

/** Runs a task of a `serve` stage, which ends when consumers have finished with its rows. */
export async function serve(
  scope: AttemptScope,
  step: ServeStep,
  inputs: Promise<Chunk[]>,
): Promise<{ files: StagedFile[] }> {
  const { host, attempt, meter } = scope;
  const { id, task, epoch = 0, serving } = attempt;
  const counts = meter.steps[0]!;
  const chunks = await meter.fetching.during(() => inputs);
  const table = chunks.length > 0 ? joinChunks(chunks, step) : undefined;
  const keys = step.serve.shuffle && shuffleKeys(scope, chunks, mixInteger(epoch, step.serve.shuffle.seed));
  // The attempt stays open for as long as any of its rows, and must not keep them all in memory.
  chunks.length = 0;
  counts.rowsIn = table?.numRows ?? 0;
  const open = (server ??= await startServer(scope, step));
  scope.onStop(() => open.end(scope.signal.reason));
  scope.signal.throwIfAborted();
  const served = open.serve({
    task,
    epoch,
    oldestTask: serving!.oldestTask,
    table,
    keys,
    onServed: (rows) => (counts.rowsOut += rows),
    onAbsorbed(isUnwanted) {
      meter.running.stop();
      counts.inside.stop();
      scope.computed.resolve();
      if (isUnwanted) host.report({ kind: "unwanted", attempt: id });
      host.report({ kind: "absorbed", attempt: id });
    },
  });
  return served.then(() => ({ files: [] }));
}

async function startServer({ host, attempt }: AttemptScope, step: ServeStep): Promise<BatchServer> {
  const { scratchUrl, plan } = host.context;
  const address = process.env[POD_IP_ENV] || "127.0.0.1";
  const started = new BatchServer({
    step,
    host: address,
    scratchUrl,
    bufferLimit: plan.bufferLimit,
    partitionSize: plan.partitionSize,
    firstEpoch: attempt.epoch ?? 0,
    isRecovering: !attempt.serving!.isFirst,
    notice: (message) => host.report({ kind: "notice", stage: step.name, message }),
  });
  host.report({ kind: "listening", attempt: attempt.id, host: address, ...(await started.start()) });
  return started;
}

function joinChunks(chunks: Chunk[], step: ServeStep): Table {
  const { name } = step;
  const tables = chunks.map((chunk) => declaredTableOf(chunk, step));
  const table = concatTables(tables, name);
  columns = mergeColumns(columns, columnsOf(table), name);
  return sameColumns(columns, columnsOf(table)) ? table : castTable(table, columns, name);
}

/** Two words for each row, which depend only on the seed and on where the row came from. */
function shuffleKeys({ attempt }: AttemptScope, chunks: Chunk[], seed: number): Uint32Array {
  const keys = new Uint32Array(2 * chunks.reduce((rows, { origins }) => rows + origins.length, 0));
  let at = 0;
  for (const [input, { origins }] of chunks.entries()) {
    let known: OriginFile | undefined;
    let ofFile = 0;
    for (let index = 0; index < origins.length; index++) {
      const { file, row, branch } = origins.at(index);
      if (file !== known) {
        known = file;
        ofFile = mixText(
          mix(seed, attempt.inputs[input]!.producer),
          `${file.stage}/${file.source}/${file.afterByte}`,
        );
      }
      keys[at++] = mix(mixInteger(~ofFile, row), branch);
      keys[at++] = mix(mixInteger(ofFile, row), branch);
    }
  }
  return keys;
}
