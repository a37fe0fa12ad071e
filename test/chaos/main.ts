// `make chaos`: node test/chaos/main.ts [FAULTS] [FIRST_SEED]
import assert from "node:assert/strict";
import { chaosRun, cleanRun, type Fault } from "./chaos.ts";

const [wanted = 200, firstSeed = 1] = process.argv.slice(2).map(Number);
const chaos = { ids: 1500 };
const expected = await cleanRun(chaos);
const rowCount = Object.values(expected).flat().length;
const injected: Fault[] = [];
for (let seed = firstSeed; injected.length < wanted; seed++) {
  const transport = seed % 2 ? "s3" : "direct";
  const { rows, faults } = await chaosRun({ ...chaos, transport }, seed, 40);
  assert.deepEqual(rows, expected, `Seed ${seed} gave other rows than a clean run`);
  injected.push(...faults);
  console.log(
    `seed ${seed}, ${transport}: ${faults.length} faults, and the same ${rowCount} rows as a clean run`,
  );
}
const kinds = [...new Set(injected)].map(
  (kind) => `${kind} ${injected.filter((one) => one === kind).length}`,
);
console.log(`${injected.length} faults (${kinds.join(", ")}): no row lost or doubled`);
