// The recordings hold this file's hash, so it is never edited.
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** Notes a call. While a run is recorded, the call for the row `with.holdAt` never returns. */
async function visit(id, { args }) {
  const note = (file) => appendFileSync(new URL(file, import.meta.url), `${args.tag} ${id}\n`);
  note("calls.log");
  if (!process.env.RECORDING || args.holdAt === undefined) return;
  // Lets the rows so far reach the sinks, in tasks that end.
  if (args.paced && id === 40) await sleep(15_000);
  if (id !== args.holdAt) return;
  note("held.log");
  await sleep(1e6);
}

function check(id, { args }) {
  if (args.bad?.includes(id)) throw new Error(`Row ${id} is bad`);
}

export async function pass(row, ctx) {
  await visit(row.id, ctx);
  check(row.id, ctx);
  return row;
}

export const label = ({ id }) => ({ id, text: `row ${id}`, half: id % 2 });
export const blob = ({ id }) => ({ path: `${id}.bin`, bytes: Buffer.from(`row ${id}`) });
export const notFifth = ({ id }) => id % 5 !== 4;

/** A bad row fails after its first output, which is kept. */
export async function* twice(row, ctx) {
  yield { ...row, copy: 0 };
  await visit(row.id, ctx);
  check(row.id, ctx);
  yield { ...row, copy: 1 };
}

export async function square(batch, ctx) {
  const ids = Array.from(batch.getChild("id"), Number);
  for (const id of ids) await visit(id, ctx);
  for (const id of ids) check(id, ctx);
  return { id: ids, square: ids.map((id) => id * id) };
}

export class Scale {
  setup({ args }) {
    this.factor = args.factor;
  }
  async call(row, ctx) {
    return { ...(await pass(row, ctx)), scaled: row.id * this.factor };
  }
}

export async function seeded(row, ctx) {
  return { ...(await pass(row, ctx)), draw: ctx.random() };
}

export async function stamp(row, ctx) {
  return { ...(await pass(row, ctx)), stamp: crypto.randomUUID() };
}

/** Gives the rows of every source format the same columns. */
export function identify({ id, text, path }, ctx) {
  return pass({ id: id ?? Number(/(\d+)(\.bin)?$/.exec(text ?? path)[1]), from: ctx.args.tag }, ctx);
}

export const pages = {
  splits: () => [0, 20, 40].map((first) => ({ first })),
  *read({ first }) {
    for (let id = first; id < first + 20; id++) yield { id };
  },
};

/** Keeps each batch under its key. It is held after it has stored one, which then comes again. */
export async function store(_batch, ctx) {
  const folder = new URL("store/", import.meta.url);
  const rows = ctx.rows();
  mkdirSync(folder, { recursive: true });
  writeFileSync(new URL(`${ctx.key}.jsonl`, folder), rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
  for (const { id } of rows) await visit(id, ctx);
}
