import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect, test } from "vitest";
import { toNeeds } from "../../runtime/scheduler/slots.ts";
import { ROOT, tempDir } from "../support/jobs.ts";
import { erraticScenario } from "./erratic.ts";
import { FAULTS, randomScenario } from "./random-scenario.ts";
import { planOf, type Scenario } from "./scenario.ts";
import { randomServeScenario } from "./serve/random-scenario.ts";
import { simulate } from "./simulate.ts";
import { REAL_SCHEDULER, type Scheduler } from "./world.ts";

/** A copy of the scheduler with one piece of its source replaced. */
function plant(file: string, right: string, wrong: string): Scheduler {
  const copy = tempDir({ "package.json": '{"type": "module"}' });
  for (const folder of ["scheduler", "plan", "support", "arrow"]) {
    cpSync(join(ROOT, "runtime", folder), join(copy, folder), { recursive: true });
  }
  const source = readFileSync(join(copy, "scheduler", file), "utf8");
  expect(source).toContain(right);
  writeFileSync(join(copy, "scheduler", file), source.replace(right, wrong));
  const load = createRequire(join(copy, "scheduler/"));
  const modules = ["create-state", "step", "ledger", "apply-record"].map((name) => load(`./${name}.ts`));
  return { ...REAL_SCHEDULER, ...Object.assign({}, ...modules) };
}

/** The only scenarios in which the simulator checks who got a GPU. */
function hasTwoRivals(scenario: Scenario): boolean {
  const rivals = planOf(scenario).stages.filter(({ resources }) => toNeeds(resources).holds);
  return rivals.length === 2 && rivals.some(({ resources }) => resources.gpu > 0);
}

test.each([
  {
    rule: "each edge has room reserved for one partition",
    bug: ["buffer.ts", "Math.max(other.buffered, floor(other))", "other.buffered"],
    caught: /above the cap/,
  },
  {
    rule: "an empty edge admits one partition",
    bug: ["buffer.ts", "if (stage.buffered === 0) return true;", ""],
    caught: /nothing can advance/,
  },
  {
    rule: "recovery can always make room",
    bug: ["rescue.ts", "if (!victim) return false;", "return false;"],
    caught: /above the cap/,
  },
  {
    rule: "a paused task lends its CPU",
    bug: ["runners.ts", 'computing.asking === undefined ? "active" : "lent"', '"active"'],
    caught: /nothing can advance|Stalled/,
  },
  {
    rule: "an idle instance holds no CPU",
    bug: ["runners.ts", 'return "none";', 'return runner.phase === "gone" ? "none" : "active";'],
    caught: /nothing can advance|Stalled/,
  },
  {
    rule: "every stage gets one instance before any gets two",
    bug: ["placement.ts", "return after < before;", "return false;"],
    caught: /took the place of/,
    suits: hasTwoRivals,
  },
  {
    rule: "a stall evicts idle instances",
    bug: ["rescue.ts", "inTheWay.find(isIdle)", "inTheWay.find(() => false)"],
    caught: /Stalled/,
  },
  {
    rule: "a stall aborts a paused task",
    bug: ["rescue.ts", "abortRun(state, run);", ";"],
    caught: /Stalled/,
  },
  {
    rule: "a short batch runs when no more can come",
    bug: ["start-work.ts", 'undefined : "FillingBatch"', '"StageBarrier" : "StageBarrier"'],
    caught: /nothing can advance/,
  },
  {
    rule: "a limit closes only its own edge",
    bug: ["ledger.ts", "consumers.every((consumer)", "consumers.some((consumer)"],
    caught: /rows are wrong|wrong number of rows/,
  },
  {
    rule: "lineage is kept until its descendants are written",
    bug: ["apply-record.ts", "partition.children > 0", "partition.readers > 0"],
    caught: /Cannot read properties of undefined/,
  },
  {
    rule: "an executor is surplus only once it holds nothing",
    bug: ["holders.ts", "return executor.held.size === 0;", "return true;"],
    caught: /surplus while it holds/,
  },
  {
    rule: "a partition is deleted from its object store",
    bug: ["buffer.ts", "ref.location, ref.bytes, owner)", "ref.location, ref.bytes)"],
    caught: /left in an executor's memory|above the cap/,
  },
  {
    rule: "a new hub asks the consumers what they have had",
    bug: ["serving-tasks.ts", "return { isFirst,", "return { isFirst: true,"],
    caught: /served a row twice/,
    scenarioOf: randomServeScenario,
  },
  {
    rule: "a new hub gets its tasks in order",
    bug: ["serving-tasks.ts", "a.id - b.id", "b.id - a.id"],
    caught: /out of order/,
    scenarioOf: randomServeScenario,
  },
  {
    rule: "a limit counts afresh in each epoch",
    bug: ["epochs.ts", ", rowsTaken: 0", ""],
    caught: /wrong number of rows/,
    scenarioOf: randomServeScenario,
  },
  {
    rule: "rows that a limit turned away stay out of the next epoch",
    bug: ["epochs.ts", "if (books[consumer]!.closed)", "if (false)"],
    caught: /passed a row twice|lineage outlived/,
    scenarioOf: randomServeScenario,
  },
  {
    rule: "a skipped row counts only with the output that leaves it out",
    bug: ["recovery/rejects.ts", "[reachOf(task, step), Infinity]", "[0, Infinity]"],
    caught: /lost or doubled|written and skipped|different rows/,
    scenarioOf: erraticScenario,
  },
  {
    rule: "rows are made anew only if none of them has been used",
    bug: ["recovery/diverged.ts", "if (taken === 0) return true;", "return true;"],
    caught: /lost or doubled|different rows/,
    scenarioOf: erraticScenario,
  },
  {
    rule: "a task goes on only from a checkpoint",
    bug: ["recovery/positions.ts", "!outputs[firstIndex - 1]!.cut?.isCheckpoint", "false"],
    caught: /rows are wrong/,
  },
])(
  "the simulator catches a bug in the rule that $rule",
  ({ bug: [file, right, wrong], caught, suits, scenarioOf = randomScenario }) => {
    const scheduler = plant(file, right, wrong);
    const failsAsExpected = (seed: number) => {
      try {
        const scenario = scenarioOf(seed, seed % 2 ? FAULTS : []);
        if (suits?.(scenario) ?? true) simulate(scenario, { scheduler });
        return false;
      } catch (error) {
        return caught.test((error as Error).message);
      }
    };
    expect([...Array(2000).keys()].find(failsAsExpected)).toBeDefined();
  },
);
