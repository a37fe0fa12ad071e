import type { Plan } from "../../plan/plan.ts";
import { type PreparedJob, prepareJob } from "../../plan/prepare.ts";
import type { JobSpec } from "../../spec/job.ts";
import { GiB, MiB } from "../../support/units.ts";
import { thisMachine } from "./machine.ts";
import { type LocalSlots, localSlots, type SlotOptions } from "./slots.ts";

const MAX_DEFAULT_BUFFER = 8 * GiB;

export type LocalPlan = PreparedJob & LocalSlots;

/** The plan of a job on this machine, and the executors to run it. */
export async function planLocal(
  spec: JobSpec,
  folders: { baseDir: string; codeDir: string },
  options: SlotOptions,
): Promise<LocalPlan> {
  const machine = thisMachine(process.env);
  const bufferLimit = Math.min(MAX_DEFAULT_BUFFER, Math.floor(machine.memory / 4 / MiB) * MiB);
  const prepared = await prepareJob(spec, { ...folders, bufferLimit });
  const plan: Plan = { ...prepared.plan, stages: prepared.plan.stages.map(({ pool: _, ...stage }) => stage) };
  return { plan, code: prepared.code, ...localSlots(spec, plan, machine, options) };
}
