// Plants a bug between the scheduler and the simulated driver, by changing the events that go in or the commands that
// come out. A bug thus depends only on the scheduler's public face.
import type { DriverMessage } from "../../runtime/protocol/messages.ts";
import type { Plan } from "../../runtime/protocol/plan.ts";
import type { Command, Event } from "../../runtime/scheduler/index.ts";
import { REAL_SCHEDULER, type Scheduler } from "./world.ts";

type Step = (event: Event) => Command[];
/** Wraps the `step` of one driver. */
export type Bug = (step: Step, plan: Plan) => Step;

type OfKind<Union, Kind> = Extract<Union, { kind: Kind }>;
type JournalRecord = OfKind<Command, "record">["record"];
/** What takes the place of a value. An empty list drops it. */
type Change<From, To> = (value: From, plan: Plan) => To | To[];

export function plant(bug: Bug, plan: Plan): Scheduler {
  const steps = new WeakMap<object, Step>();
  let time = 0;
  return {
    ...REAL_SCHEDULER,
    step(state, event, now) {
      time = now;
      const step = steps.get(state) ?? bug((one) => REAL_SCHEDULER.step(state, one, time), plan);
      steps.set(state, step);
      return step(event);
    },
  };
}

function isKind<Union extends { kind: string }, Kind>(
  value: Union,
  kind: Kind,
): value is OfKind<Union, Kind> {
  return value.kind === kind;
}

export function changeEvents<Kind extends Event["kind"]>(
  kind: Kind,
  change: Change<OfKind<Event, Kind>, Event>,
): Bug {
  return (step, plan) => (event) =>
    isKind(event, kind) ? [change(event, plan)].flat().flatMap(step) : step(event);
}

export function changeCommands<Kind extends Command["kind"]>(
  kind: Kind,
  change: Change<OfKind<Command, Kind>, Command>,
): Bug {
  return (step, plan) => (event) =>
    step(event).flatMap((one) => (isKind(one, kind) ? change(one, plan) : one));
}

export function changeMessages<Kind extends DriverMessage["kind"]>(
  kind: Kind,
  change: Change<OfKind<DriverMessage, Kind>, DriverMessage>,
): Bug {
  return changeCommands("send", (send, plan) =>
    isKind(send.message, kind)
      ? [change(send.message, plan)].flat().map((message) => ({ ...send, message }))
      : send,
  );
}

type Attempt = OfKind<DriverMessage, "start">["attempt"];

/** `change` gives the fields to replace, or nothing to leave the attempt as it is. */
export function changeAttempts(change: (attempt: Attempt, plan: Plan) => Partial<Attempt> | undefined): Bug {
  return changeMessages("start", (start, plan) => ({
    ...start,
    attempt: { ...start.attempt, ...change(start.attempt, plan) },
  }));
}

export function dropRecords(kind: JournalRecord["kind"]): Bug {
  return changeCommands("record", (command) => (command.record.kind === kind ? [] : command));
}
