import { setTimeout as sleep } from "node:timers/promises";
import type { Table } from "apache-arrow";
import type { Context } from "../../runtime/protocol/stage-function.ts";

type Row = { id: number };
type Args = Context<{ seconds: number; rows: number; bytes: number }>;

export async function* load({ id }: Row, { args }: Args) {
  await sleep(1000 * args.seconds);
  for (let row = 0; row < args.rows; row++) yield { id, data: Buffer.alloc(args.bytes, row) };
}

/** For a row or for a batch. */
export async function wait<Input>(input: Input, { args }: Args) {
  await sleep(1000 * args.seconds);
  return input;
}

export async function infer(batch: Table, { args }: Args) {
  await sleep(1000 * args.seconds);
  return { id: batch.getChild("id") };
}

/** Most videos are short, and every twelfth is ten times as long. */
export function framesIn(id: number): number {
  return 32 * (1 + ((id * 7) % 5)) * (id % 12 === 3 ? 10 : 1);
}

/** Decodes a video, in groups of eight frames. */
export async function* decode({ id }: Row, { args }: Args) {
  for (let frame = 0; frame < framesIn(id); frame++) {
    if (frame % 8 === 0) await sleep(8000 * args.seconds);
    yield { id, data: Buffer.alloc(args.bytes, frame) };
  }
}

/** Keeps a core busy for a fixed amount of work. */
export function spin({ id }: Row, { args }: Args) {
  let mixed = id;
  for (let round = 0; round < args.rows; round++) mixed = Math.imul(mixed ^ round, 0x85ebca6b) >>> 1;
  return { id: mixed };
}
