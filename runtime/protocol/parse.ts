import { z } from "zod";
import type { ExecutorMessage } from "./messages.ts";

const whole = z.int().min(0);
const amount = z.number().min(0);
const name = z.string().max(253);
const columns = z.array(z.object({ name: z.string(), type: z.string() }));
const failure = z.object({ reason: name, message: z.string() });

const usage = z.object({
  steps: z.array(z.object({ rowsIn: whole, rowsOut: whole, retries: whole, computeSeconds: z.number() })),
  calls: whole.optional(),
  bytesIn: amount,
  fetchSeconds: z.number(),
  publishSeconds: z.number(),
  pausedSeconds: z.number(),
  busySeconds: z.number(),
});

const partition = z.object({
  location: z.string(),
  rows: whole.min(1),
  bytes: whole,
  digest: name,
  rowsDigest: name,
  keysDigest: name.optional(),
});

const cut = z.object({
  position: z.array(whole),
  isCheckpoint: z.boolean(),
  history: z.string().optional(),
  shortBatches: z.array(z.tuple([whole, whole])).optional(),
});

const inventory = z.object({
  address: name,
  partitions: z.array(z.object({ task: whole, index: whole, ref: partition })),
});

const skippedRow = z.looseObject({
  stage: name,
  key: z.string(),
  emitted: whole.optional(),
  print: whole.optional(),
  source: z.string(),
  row: z.number(),
  error: z.string(),
  crashed: z.boolean().optional(),
  letter: z.object({ name: z.string().regex(/^\w[\w.-]*$/), start: whole, end: whole }).optional(),
});

const stagedFile = z.looseObject({
  url: z.string(),
  rows: whole,
  bytes: whole,
  schema: columns,
  folder: z.string().optional(),
  name: z.string().optional(),
});

const crashedCall = z.looseObject({
  stage: name,
  key: z.string(),
  rows: whole,
  cause: z.string(),
  timedOut: z.boolean(),
  print: whole.optional(),
});

const attemptFailure = z.discriminatedUnion("type", [
  z.object({ type: z.literal("error"), failure }),
  z.object({ type: z.literal("crash"), cause: z.string(), call: crashedCall.optional() }),
  z.object({ type: z.literal("diverged"), index: whole.optional(), difference: z.string() }),
  z.object({ type: z.literal("inputLost"), inputs: z.array(whole) }),
  z.object({ type: z.literal("aborted") }),
]);

const storageUsage = z.object({
  operation: z.enum(["read", "write", "list", "stat", "move", "remove"]),
  requests: amount,
  bytes: amount,
  seconds: amount,
  throttled: amount,
  errors: amount,
});

const warning = z.object({
  stage: name,
  count: whole,
  unit: name,
  message: z.string(),
  examples: z.array(z.string()).optional(),
  column: z.string().optional(),
});

function message<Kind extends string, Shape extends z.ZodRawShape>(kind: Kind, shape: Shape) {
  return z.object({ kind: z.literal(kind), ...shape });
}

const frame: z.ZodType<ExecutorMessage[]> = z.array(
  z.discriminatedUnion("kind", [
    message("needCredit", { attempt: name, bytes: whole, last: z.boolean() }),
    message("published", {
      attempt: name,
      index: whole,
      partition,
      cut: cut.optional(),
      schema: columns,
      objectStore: name.optional(),
    }),
    message("skipped", { attempt: name, rows: z.array(skippedRow) }),
    message("absorbed", { attempt: name }),
    message("unwanted", { attempt: name }),
    message("listening", { attempt: name, host: name, port: whole, key: name }),
    message("progress", { attempt: name, usage }),
    message("finished", { attempt: name, usage, files: z.array(stagedFile), schema: columns.optional() }),
    message("failed", { attempt: name, failure: attemptFailure }),
    message("hello", {
      version: whole,
      name,
      pool: name,
      slots: z.object({ cpu: amount, gpu: amount.max(1024), memory: amount, custom: z.record(name, amount) }),
      run: name.optional(),
      instances: z.array(z.object({ instance: name, stage: whole, gpus: z.array(whole) })),
      inventory: inventory.optional(),
    }),
    message("heartbeat", { storage: z.array(storageUsage) }),
    message("draining", {}),
    message("spilled", { location: z.string() }),
    message("released", { request: whole, stored: z.array(z.string()) }),
    message("instanceReady", { instance: name, setupSeconds: amount }),
    message("instanceEnded", { instance: name, failure: failure.optional(), crash: z.string().optional() }),
    message("warnings", { warnings: z.array(warning) }),
    message("notice", { stage: name, message: z.string() }),
  ]),
);

/** Throws an error that names the first field at fault. */
export function parseExecutorFrame(value: unknown): ExecutorMessage[] {
  const { data, error } = frame.safeParse(value);
  if (data) return data;
  const { path, message: problem } = error.issues[0]!;
  throw new Error(`${path.join(".")}: ${problem}`);
}
