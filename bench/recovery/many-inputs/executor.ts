import { mkdirSync, truncateSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { WebSocket } from "ws";
import { type FileSinkSpec, stagedUrl } from "../../../runtime/connectors/files/layout/paths.ts";
import { sinkStep } from "../../../runtime/driver/commit/results.ts";
import {
  type DriverMessage,
  EXECUTOR_PATH,
  type ExecutorMessage,
  MAX_FRAME_BYTES,
  PROTOCOL_VERSION,
} from "../../../runtime/protocol/messages.ts";
import type { Attempt, RunContext } from "../../../runtime/protocol/work.ts";
import { MiB } from "../../../runtime/support/units.ts";

export const SLOTS = { cpu: 8, gpu: 0, memory: 2 ** 35, custom: {} };
/** Large enough not to be merged. The files are sparse. */
const FILE_BYTES = 16 * MiB;
const SCHEMA = [
  { name: "path", type: "string" },
  { name: "bytes", type: "binary" },
];

/** Ends each task at once with one staged file, as if it had a row for each input. It stalls after `maxRows`. */
export function scriptedExecutor(port: number, token: string, maxRows = Infinity): void {
  const socket = new WebSocket(`ws://127.0.0.1:${port}${EXECUTOR_PATH}`, {
    headers: { authorization: `Bearer ${token}` },
    maxPayload: MAX_FRAME_BYTES,
  });
  const send = (message: ExecutorMessage) => socket.send(JSON.stringify([message]));
  let context: RunContext;
  let rows = 0;
  // The driver may be killed.
  socket.on("error", () => {});
  socket.on("open", () =>
    send({
      kind: "hello",
      version: PROTOCOL_VERSION,
      name: "one",
      pool: "local",
      slots: SLOTS,
      instances: [],
    }),
  );
  socket.on("message", (data: Buffer) => {
    for (const message of JSON.parse(data.toString()) as DriverMessage[]) {
      if (message.kind === "welcome") context = message.context;
      if (message.kind === "ping") send({ kind: "heartbeat", storage: [] });
      if (message.kind !== "start" || rows >= maxRows) continue;
      rows += message.attempt.split!.files.length;
      send(finish(context, message.attempt));
    }
  });
}

function finish({ plan, run }: RunContext, { id, stage, split }: Attempt): ExecutorMessage {
  const url = stagedUrl(sinkStep(plan.stages[stage]!)!.write as FileSinkSpec, run, id, 0);
  mkdirSync(dirname(url), { recursive: true });
  writeFileSync(url, "");
  truncateSync(url, FILE_BYTES);
  const rows = split!.files.length;
  const steps = plan.stages[stage]!.steps.map(() => ({
    rowsIn: rows,
    rowsOut: rows,
    retries: 0,
    computeSeconds: 0,
  }));
  return {
    kind: "finished",
    attempt: id,
    usage: { steps, bytesIn: 0, fetchSeconds: 0, publishSeconds: 0, pausedSeconds: 0, busySeconds: 0 },
    files: [{ url, rows, bytes: FILE_BYTES, schema: SCHEMA }],
    schema: SCHEMA,
  };
}
