// A CPU-bound job of short tasks, with the journal and without: node bench/recovery/journal-cost.ts [ROUNDS]
import { availableParallelism } from "node:os";
import { Journal } from "../../runtime/driver/journal/journal.ts";
import { measure, sleeper } from "../paper/harness.ts";

const work = sleeper("spin", { rows: 200_000 });
const journalling = Object.getOwnPropertyDescriptor(Journal.prototype, "append")!;

async function run(withJournal: boolean): Promise<number> {
  // With nothing appended, no commit writes or waits.
  Object.defineProperty(Journal.prototype, "append", withJournal ? journalling : { value() {} });
  const { seconds } = await measure({
    slots: { cpu: availableParallelism() },
    stages: [
      { name: "ids", read: { format: "range", count: 20_000, splits: 200 } },
      { name: "first", map: work },
      { name: "second", map: work, fuse: false },
    ],
  });
  return seconds;
}

const ratios: number[] = [];
for (let round = 0; round < Number(process.argv[2] ?? 5); round++) {
  const [without, journalled] = [await run(false), await run(true)];
  console.log(`without ${without.toFixed(2)} s, with ${journalled.toFixed(2)} s`);
  ratios.push(journalled / without);
}
const median = ratios.sort((a, b) => a - b)[ratios.length >> 1]!;
console.log(`the journal costs ${(100 * (median - 1)).toFixed(1)}% (median)`);
