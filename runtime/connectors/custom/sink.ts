import type { Table } from "apache-arrow";
import { tableToRows } from "../../data/convert/rows.ts";
import { concatTables, sliceTable } from "../../data/convert/table.ts";
import type { Row } from "../../data/types/model.ts";
import type { WriteStep } from "../../protocol/plan.ts";
import type { Context } from "../../protocol/stage-function.ts";
import { JobError } from "../../support/errors.ts";
import type { SinkWriter, WriteOptions } from "../sink.ts";
import { callCustom, contextOf, loadCustom } from "./calls.ts";

const DEFAULT_BATCH_ROWS = 1024;

export interface SinkContext extends Context {
  /** Names this batch. A call that is repeated, in this attempt or another, has the same key and the same rows. */
  readonly key: string;
  /** The batch as plain rows. */
  rows(): Row[];
}

/** What a `write` stage's module exports: an object or class like this, or the function alone. */
export interface CustomSink {
  setup?(ctx: Context): unknown;
  call(batch: Table, ctx: SinkContext): unknown;
  close?(): unknown;
}

async function loadSink(step: WriteStep, options: WriteOptions): Promise<CustomSink> {
  const found = await loadCustom(step, options.codeDir);
  const sink = (typeof found === "function" ? { call: found } : Object(found)) as Partial<CustomSink>;
  if (typeof sink.call !== "function") {
    const message = `Stage "${step.name}": ${step.write.module} must export a function (batch, ctx), or a class with call(batch, ctx).`;
    throw new JobError("InvalidSink", message);
  }
  await callCustom(step, "setup()", options, () => sink.setup?.(contextOf(step, options)));
  return sink as CustomSink;
}

/** Batches are cut by counting rows, so a key means the same rows however the tables arrive. */
export async function customWriter(step: WriteStep, options: WriteOptions): Promise<SinkWriter> {
  const sink = await loadSink(step, options);
  const batchRows = step.write.batchSize ?? DEFAULT_BATCH_ROWS;
  const inFlight: Promise<unknown>[] = [];
  let held: Table[] = [];
  let [heldRows, sent] = [0, 0];
  let closed: Promise<unknown> | undefined;

  async function send(batch: Table): Promise<void> {
    const key = `${options.run}-${options.task}-${sent++}`;
    const call = callCustom(step, `the batch ${key}`, options, (signal) =>
      sink.call(batch, { ...contextOf(step, { ...options, signal }), key, rows: () => tableToRows(batch) }),
    );
    call.then(options.onCall, () => {});
    inFlight.push(call);
    while (inFlight.length >= step.concurrency) await inFlight.shift();
  }

  async function sendHeld(least: number): Promise<void> {
    if (heldRows < least) return;
    const all = concatTables(held, step.name);
    let at = 0;
    for (; heldRows - at >= least; at += batchRows) await send(sliceTable(all, at, at + batchRows));
    held = at < heldRows ? [sliceTable(all, at)] : [];
    heldRows = Math.max(0, heldRows - at);
  }

  return {
    async write(table) {
      if (table.numRows === 0) return;
      held.push(table);
      heldRows += table.numRows;
      await sendHeld(batchRows);
    },
    async finish() {
      await sendHeld(1);
      await Promise.all(inFlight.splice(0));
      await (closed ??= callCustom({ ...step, retries: 0 }, "close()", options, () => sink.close?.()));
      return [];
    },
    async abort() {
      closed ??= (async () => sink.close?.())();
      closed.catch(() => {});
    },
  };
}
