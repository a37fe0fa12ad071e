import { findProgram } from "../../builtins/programs.ts";
import type { Plan } from "../../protocol/plan.ts";
import { BUILTINS } from "../../spec/builtins/catalog.ts";

/** Refuses a job before it starts if this machine lacks a program that one of its built-ins runs. */
export function checkPrograms(plan: Plan): void {
  for (const step of plan.stages.flatMap((stage) => stage.steps)) {
    const program = "fn" in step && "use" in step.fn ? BUILTINS[step.fn.use]?.program : undefined;
    if (program) findProgram(program, step.name);
  }
}
