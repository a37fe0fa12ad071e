import type { Table } from "apache-arrow";
import { fromIpc, toIpc } from "../data/ipc/ipc.ts";
import type { Row } from "../data/types/model.ts";
import type { TransformStep } from "../protocol/plan.ts";
import type { Call } from "./call.ts";
import { carriedTypes, keepCarried } from "./carried-types.ts";
import { Decoder } from "./from-plain.ts";
import type { Payload } from "./payload.ts";
import { rowToPlain, rowTypeOf } from "./values.ts";

/** How one kind of stage's inputs and outputs cross to Python and back. */
export interface Codec {
  encode(call: Call, payload: Payload): unknown;
  /** The output's attachments start at `base` in `payload`. */
  decode(output: unknown, call: Call, payload: Uint8Array, base: number): unknown;
}

const batches: Codec = {
  encode({ input }, payload) {
    const { at, size } = payload.add(toIpc(input as Table));
    return { $: "array", dtype: "uint8", shape: [size], at, size };
  },
  decode: (output, _, payload, base) =>
    fromIpc(new Decoder(payload, base).decode(output, undefined) as Uint8Array),
};

const typedColumns = new WeakMap<Call, string[]>();

const rows: Codec = {
  encode(call, payload) {
    const { plain, typed } = rowToPlain(call.input as Row, call.ctx.inputColumns, payload);
    if (typed.length > 0) typedColumns.set(call, typed);
    return plain;
  },
  decode(output, call, payload, base) {
    const decoder = new Decoder(payload, base);
    const type = rowTypeOf(call.ctx.inputColumns);
    const typed = typedColumns.get(call);
    if (!typed) return decoder.decode(output, type);
    const carried = carriedTypes(call.input as Row, typed);
    const members = [...carried, ...(type?.members.filter(({ name }) => !typed.includes(name)) ?? [])];
    return keepCarried(decoder.decode(output, { kind: "struct", members }) as Row, carried);
  },
};

export function codecFor({ kind }: TransformStep): Codec {
  if (kind === "mapBatches") return batches;
  return kind === "filter" ? { ...rows, decode: (keep) => keep } : rows;
}
