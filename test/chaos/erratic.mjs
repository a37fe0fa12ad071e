// No function here repeats itself. Each marks its outputs, so that the rows of two calls can be told apart.
import { randomInt, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const SPLIT_ROWS = 25;
const pad = "x".repeat(2000);

function shuffled(items) {
  const rest = [...items];
  return Array.from({ length: rest.length }, () => rest.splice(randomInt(rest.length), 1)[0]);
}

export const ids = {
  splits: (ctx) => Array.from({ length: Math.ceil(ctx.args.count / SPLIT_ROWS) }, (_, at) => at * SPLIT_ROWS),
  *read(first, ctx) {
    const length = Math.min(SPLIT_ROWS, ctx.args.count - first);
    yield* shuffled(Array.from({ length }, (_, at) => ({ id: first + at })));
  },
};

/** Gives `parts` rows that must arrive, and then some spare ones for `sample` to draw from. */
export async function* invent({ id }) {
  await sleep(8);
  if (Math.random() < 0.03) throw new Error("busy");
  const [call, parts, spares] = [randomUUID(), randomInt(1, 25), randomInt(16)];
  for (let part = 0; part < parts + spares; part++) yield { id, call, part, parts, uuid: randomUUID(), pad };
}

/** Marks each row, under `as`, with this call's id and the number of its rows that must arrive. */
export function reorder(batch, ctx) {
  const rows = shuffled(Array.from(batch, (row) => row.toJSON()));
  const mark = `${randomUUID()}/${rows.filter(({ part, parts }) => part < parts).length}`;
  const valuesOf = (name) => rows.map((row) => (typeof row[name] === "bigint" ? Number(row[name]) : row[name]));
  const columns = Object.keys(rows[0]).map((name) => [name, valuesOf(name)]);
  return { ...Object.fromEntries(columns), [ctx.args.as]: rows.map(() => mark) };
}

export function sample({ part, parts }) {
  return part < parts || Math.random() < 0.5;
}

export class Score {
  async call(batch, ctx) {
    const { pad: _pad, ...columns } = reorder(batch, ctx);
    await sleep(8);
    return columns;
  }
}

export function label({ pad: _pad, ...row }) {
  if (Math.random() < 0.005) throw new Error("busy");
  return row;
}
