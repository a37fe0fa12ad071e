import type { Table } from "apache-arrow";
import { fromIpc, toIpc } from "../arrow/ipc.ts";
import type { Row } from "../arrow/model.ts";
import type { TransformStep } from "../plan/plan.ts";
import type { EngineContext } from "../protocol/stage-function.ts";
import type { Payload } from "./payload.ts";
import { fromPlain, rowToPlain } from "./values.ts";

/** How one kind of stage's inputs and outputs cross to Python and back. */
export interface Codec {
  encode(input: unknown, ctx: EngineContext, payload: Payload): unknown;
  /** The output's attachments start at `base` in `payload`. */
  decode(output: unknown, payload: Uint8Array, base: number): unknown;
}

const batches: Codec = {
  encode(table, _, payload) {
    const { at, size } = payload.add(toIpc(table as Table));
    return { $: "array", dtype: "uint8", shape: [size], at, size };
  },
  decode: (output, payload, base) => fromIpc(fromPlain(output, payload, base) as Uint8Array),
};

const rows: Codec = {
  encode: (row, ctx, payload) => rowToPlain(row as Row, ctx.inputColumns, payload),
  decode: fromPlain,
};

export function codecFor({ kind }: TransformStep): Codec {
  if (kind === "mapBatches") return batches;
  return kind === "filter" ? { ...rows, decode: (keep) => keep } : rows;
}
