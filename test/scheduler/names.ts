import type { Plan } from "../../runtime/protocol/plan.ts";
import type { Attempt, PartitionRef } from "../../runtime/protocol/work.ts";

export interface AttemptInfo {
  name: string;
  spec: Attempt;
  executor: string;
  /** The outputs that it has published. */
  outputs: PartitionRef[];
  /** The bytes that it last asked credit for. */
  asked?: number;
  credits: number;
}

interface TaskInfo {
  name: string;
  stage: number;
  /** As the journal has them. */
  outputs: PartitionRef[];
}

interface InstanceInfo {
  name: string;
  instance: string;
  stage: number;
  gpus: number[];
}

/** Gives tasks, attempts and instances the names by which stories know them, in the order of their appearance. */
export class Names {
  plan: Plan;
  /** By id. */
  tasks: TaskInfo[] = [];
  readonly attempts: AttemptInfo[] = [];
  readonly instances: InstanceInfo[] = [];

  constructor(plan: Plan) {
    this.plan = plan;
  }

  stageName(id: number): string {
    return this.plan.stages[id]!.name;
  }

  addTask(stage: number): TaskInfo {
    const task = { name: `${this.stageName(stage)}${countAt(this.tasks, stage)}`, stage, outputs: [] };
    this.tasks.push(task);
    return task;
  }

  addAttempt(spec: Attempt, executor: string): AttemptInfo {
    const task = this.tasks[spec.task]!.name;
    const earlier = this.attempts.filter(({ name }) => name.slice(0, -1) === task).length;
    const attempt = {
      name: task + String.fromCharCode(97 + earlier),
      spec,
      executor,
      outputs: [],
      credits: 0,
    };
    this.attempts.push(attempt);
    return attempt;
  }

  addInstance(instance: string, stage: number, gpus: number[]): InstanceInfo {
    const info = {
      name: `${this.stageName(stage)}#${countAt(this.instances, stage)}`,
      instance,
      stage,
      gpus,
    };
    this.instances.push(info);
    return info;
  }

  attemptWithId(id: string): AttemptInfo {
    return this.attempts.find(({ spec }) => spec.id === id)!;
  }

  instanceWithId(id: string): InstanceInfo {
    return this.instances.find(({ instance }) => instance === id)!;
  }
}

function countAt(items: { stage: number }[], stage: number): number {
  return items.filter((item) => item.stage === stage).length;
}

export function named<Item extends { name: string }>(items: Item[], name: string | undefined): Item {
  const item = items.find((one) => one.name === name);
  if (!item) throw new Error(`There is no ${name}, only: ${items.map((one) => one.name).join(", ")}.`);
  return item;
}
