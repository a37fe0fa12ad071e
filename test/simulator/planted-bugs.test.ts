// Tests the simulator itself: each row plants a bug, and names the invariant that must catch it.
import { describe, expect, test } from "vitest";
import type { Plan } from "../../runtime/protocol/plan.ts";
import type { Attempt } from "../../runtime/protocol/work.ts";
import type { Command } from "../../runtime/scheduler/index.ts";
import { erraticScenario } from "./erratic.ts";
import {
  type Bug,
  changeAttempts,
  changeCommands,
  changeEvents,
  changeMessages,
  dropRecords,
  plant,
} from "./plant.ts";
import { FAULTS, randomScenario } from "./random-scenario.ts";
import { type Fault, planOf, type Scenario } from "./scenario.ts";
import { randomServeScenario } from "./serve/random-scenario.ts";
import { simulate } from "./simulate.ts";

const MAX_SEEDS = 500;
/** Far less than the default, so that a run that hangs costs little. */
const maxSeconds = 300;

type ScenarioOf = (seed: number, faults: Fault[]) => Scenario;

interface Case {
  name: string;
  bug: Bug;
  caught: RegExp;
  /** The faults without which the bug does no harm. */
  faults?: Fault[];
  scenarioOf?: ScenarioOf;
  /** Saves the time of running scenarios in which the bug can do no harm. */
  suits?: (scenario: Scenario) => boolean;
}

function expectCaught({ bug, caught, faults = [], suits = () => true }: Case, scenarioOf: ScenarioOf): void {
  const isCaught = (seed: number) => {
    const scenario = scenarioOf(seed, faults);
    if (!suits(scenario)) return false;
    try {
      simulate(scenario, { scheduler: plant(bug, planOf(scenario)), maxSeconds });
      return false;
    } catch (error) {
      return caught.test((error as Error).message);
    }
  };
  const seed = [...Array(MAX_SEEDS).keys()].find(isCaught);
  expect(seed, `no seed failed with ${caught}`).toBeDefined();
  // The same run passes without the bug.
  simulate(scenarioOf(seed!, faults), { maxSeconds });
}

function catches(cases: Case[], scenarioOf: ScenarioOf = randomScenario): void {
  for (const one of cases) test(one.name, () => expectCaught(one, one.scenarioOf ?? scenarioOf));
}

function hasLimit({ stages }: Scenario): boolean {
  return stages.some(({ limit }) => limit !== undefined);
}

function hasEpochs({ stages }: Scenario): boolean {
  return stages.some(({ serve }) => serve && serve.epochs > 1);
}

function isLimit({ stage }: Attempt, plan: Plan): boolean {
  return plan.stages[stage]!.steps[0]!.kind === "limit";
}

function servingStart(command: Command): Attempt | undefined {
  const message = command.kind === "send" ? command.message : undefined;
  return message?.kind === "start" && message.attempt.serving ? message.attempt : undefined;
}

const countsOneBytePerPartition: Bug = (step) => (event) => {
  if (event.kind === "needCredit") return step({ ...event, bytes: 1 });
  return step(event.kind === "published" ? { ...event, partition: { ...event.partition, bytes: 1 } } : event);
};

const freesCapacityWithoutDeleting: Bug = (step) =>
  function feed(event): Command[] {
    const commands = step(event);
    const objects = commands.flatMap((one) => (one.kind === "delete" ? one.object : []));
    const rest = commands.filter(({ kind }) => kind !== "delete");
    return objects.length > 0 ? [...rest, ...feed({ kind: "deleted", objects })] : rest;
  };

/** Holds each record back until twenty more have come, or the job ends. Deletes do not wait for them. */
const deletesBeforeRecording: Bug = (step) => {
  const held: Command[] = [];
  return (event) => {
    const commands = step(event);
    held.push(...commands.filter(({ kind }) => kind === "record"));
    const isOver = commands.some(({ kind }) => kind === "finish" || kind === "fail");
    const due = held.splice(0, isOver ? Infinity : held.length - 20);
    return [...due, ...commands.filter(({ kind }) => kind !== "record")];
  };
};

/** Answers for the server that it has taken a task's rows, and sends the next task ahead of that one. */
const swapsServedTasks: Bug = (step) => (event) =>
  step(event).flatMap((command) => {
    const attempt = servingStart(command);
    return attempt ? [...step({ kind: "absorbed", attempt: attempt.id }), command] : command;
  });

describe("the simulator catches a bug in the use of memory:", () => {
  catches([
    {
      name: "credit is given for more than the buffer has free",
      bug: countsOneBytePerPartition,
      caught: /above the cap/,
    },
    {
      name: "capacity is freed, but the partition is not deleted",
      bug: freesCapacityWithoutDeleting,
      caught: /above the cap/,
    },
    {
      name: "a partition is deleted from storage, but not from the executor that holds it",
      bug: changeCommands("delete", (command) => ({
        ...command,
        object: { ...command.object, owner: undefined },
      })),
      caught: /left in an executor's memory/,
    },
  ]);
});

describe("the simulator catches a bug in placement:", () => {
  catches([
    {
      name: "an executor is taken to have one CPU more than it has",
      bug: changeEvents("executorJoined", (event) => ({
        ...event,
        slots: { ...event.slots, cpu: event.slots.cpu + 1 },
      })),
      caught: /oversubscribed: \S+ CPUs/,
    },
    {
      name: "every instance gets the first GPU",
      bug: changeMessages("startInstance", (message) => ({
        ...message,
        gpus: message.gpus.map((_, at) => at),
      })),
      caught: /oversubscribed: \S+ of GPU 0/,
    },
    {
      name: "an instance is stopped while it has work",
      bug: changeMessages("start", (start) => {
        const { instance } = start.attempt;
        return instance ? [start, { kind: "stopInstance", instance }] : start;
      }),
      caught: /a busy instance was stopped/,
    },
    {
      name: "an instance gets work before its set-up has ended",
      bug: (step) => (event) =>
        step(event).flatMap((command) =>
          command.kind === "send" && command.message.kind === "startInstance"
            ? [
                command,
                ...step({ kind: "instanceReady", instance: command.message.instance, setupSeconds: 0 }),
              ]
            : command,
        ),
      caught: /an instance was given too much/,
    },
  ]);
});

describe("the simulator catches a bug that stalls the job:", () => {
  catches([
    {
      name: "a paused task never gets its credit",
      bug: changeMessages("credit", () => []),
      caught: /the job does not end/,
    },
    {
      name: "the deadlock breaker's abort is not sent",
      bug: changeMessages("abort", () => []),
      caught: /the job does not end/,
    },
    {
      name: "an idle instance is never stopped",
      bug: changeMessages("stopInstance", () => []),
      caught: /the job does not end/,
    },
    {
      name: "a task's end is recorded twice, so a new driver never sees its stage as done",
      bug: changeCommands("record", (one) =>
        one.record.kind === "ended" && one.record.task === 0 ? [one, one] : one,
      ),
      faults: ["driverCrash"],
      caught: /nothing can advance/,
    },
  ]);
});

describe("the simulator catches a bug in which rows go where:", () => {
  catches([
    {
      name: "a split is listed twice",
      bug: changeEvents("listed", (event) => ({
        ...event,
        splits: [...event.splits, ...event.splits.slice(0, 1)],
      })),
      caught: /a sink's rows are wrong/,
    },
    {
      name: "a task's second partition is never published",
      bug: changeEvents("published", (event) => (event.index === 1 ? [] : event)),
      caught: /a sink's rows are wrong/,
    },
    {
      name: "a limit gets whole partitions",
      bug: changeAttempts((attempt, plan) =>
        isLimit(attempt, plan)
          ? { inputs: attempt.inputs.map((slice) => ({ ...slice, to: slice.rows })) }
          : undefined,
      ),
      suits: hasLimit,
      caught: /a limit passed the wrong number of rows/,
    },
    {
      name: "a limit gets one partition in the place of another",
      bug: changeAttempts((attempt, plan) =>
        isLimit(attempt, plan) ? { inputs: attempt.inputs.map(() => attempt.inputs[0]!) } : undefined,
      ),
      suits: hasLimit,
      caught: /a limit passed a row twice/,
    },
  ]);
});

describe("the simulator catches a bug in the journal:", () => {
  catches([
    {
      name: "a partition is deleted before the record that frees it",
      bug: deletesBeforeRecording,
      faults: ["driverCrash"],
      caught: /a run that lost nothing was rewound/,
    },
    {
      name: "a `published` record is lost",
      bug: dropRecords("published"),
      caught: /the journal cannot be replayed/,
    },
    {
      name: "the end of a task that a limit stopped is not recorded",
      bug: changeCommands("record", (one) =>
        one.record.kind === "ended" && one.record.state === "cancelled" ? [] : one,
      ),
      suits: hasLimit,
      caught: /lineage outlived the job/,
    },
    {
      name: "a skipped row stays on record, though the next attempt passes it",
      bug: dropRecords("retracted"),
      faults: ["workerCrash"],
      scenarioOf: erraticScenario,
      caught: /a row was both written and skipped/,
    },
    {
      name: "a skipped row is not recorded",
      bug: changeEvents("skipped", () => []),
      scenarioOf: erraticScenario,
      caught: /a source's rows were lost or doubled/,
    },
  ]);
});

describe("the simulator catches a bug in recovery:", () => {
  const publishesAgain = changeAttempts(({ rebuild, recorded, firstIndex }) =>
    rebuild.length > 0 ? undefined : { recorded: [], firstIndex: firstIndex + recorded.length },
  );

  catches([
    {
      name: "a retry reads its split from the start, and not from its checkpoint",
      bug: changeAttempts(({ split }) => split && { from: undefined }),
      faults: ["workerCrash"],
      caught: /a sink's rows are wrong/,
    },
    {
      name: "a retry inside a call publishes its recorded outputs again",
      bug: publishesAgain,
      faults: ["workerCrash"],
      caught: /a sink's rows are wrong/,
    },
    {
      name: "rows are made anew, though some of them have been used",
      bug: publishesAgain,
      faults: FAULTS,
      scenarioOf: erraticScenario,
      caught: /a call's rows were lost or doubled/,
    },
    {
      name: "a replay is given its inputs in another order",
      bug: changeAttempts(({ rebuild, inputs }) =>
        rebuild.length > 0 ? { inputs: inputs.toReversed() } : undefined,
      ),
      faults: ["partitionLost"],
      caught: /the job failed: ReplayDiverged/,
    },
    {
      name: "a lost input is not rebuilt",
      bug: changeEvents("failed", (event) =>
        event.failure.type === "inputLost" ? { ...event, failure: { type: "crash", cause: "died" } } : event,
      ),
      faults: ["partitionLost"],
      caught: /the job failed: WorkerCrashed/,
    },
  ]);
});

describe("the simulator catches a bug in serving:", () => {
  catches(
    [
      {
        name: "a new server does not ask the consumers what they have had",
        bug: changeAttempts(({ serving }) => serving && { serving: { ...serving, isFirst: true } }),
        faults: FAULTS,
        caught: /served a row twice/,
      },
      {
        name: "a server gets its tasks out of order",
        bug: swapsServedTasks,
        caught: /out of order/,
      },
      {
        name: "a source reads the first epoch's rows in every epoch",
        bug: changeAttempts(({ split }) => split && { epoch: 0 }),
        suits: hasEpochs,
        caught: /served a row that is not its own/,
      },
      {
        name: "a limit passes no rows after the first epoch",
        bug: changeAttempts((attempt, plan) =>
          isLimit(attempt, plan) && attempt.epoch ? { inputs: [] } : undefined,
        ),
        suits: (scenario) => hasLimit(scenario) && hasEpochs(scenario),
        caught: /a limit passed the wrong number of rows/,
      },
      {
        name: "the job ends while consumers still want rows",
        bug: changeEvents("absorbed", (event) => [event, { kind: "unwanted", attempt: event.attempt }]),
        caught: /the job ended before a consumer had finished/,
      },
    ],
    randomServeScenario,
  );
});
