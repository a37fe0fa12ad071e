import { setTimeout as sleep } from "node:timers/promises";

/** Drops the file's name, which the sink must then add by itself. */
export async function* expand({ input, version, parts }) {
  await sleep(25);
  for (let part = 0; part < parts; part++)
    yield { input, version, part, shard: part % 2, data: "x".repeat(2000) };
}

/** Reverses each batch, so that only the column tells a row's input. */
export class Reverse {
  async call(batch) {
    await sleep(25);
    const reversed = (name) => [...batch.getChild(name)].reverse();
    return { input: reversed("input"), version: reversed("version"), part: reversed("part") };
  }
}
