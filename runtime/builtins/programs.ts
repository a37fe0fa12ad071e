import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import type { Plan } from "../plan/plan.ts";
import { BUILTINS } from "../spec/builtins/catalog.ts";
import { InvalidJobError } from "../support/errors.ts";

/** Refuses a job before it starts if this machine lacks a program that one of its built-ins runs. */
export function checkPrograms(plan: Plan): void {
  for (const step of plan.stages.flatMap((stage) => stage.steps)) {
    const program = "fn" in step && "use" in step.fn ? BUILTINS[step.fn.use]?.program : undefined;
    if (program) findProgram(program, step.name);
  }
}

export function findProgram(name: string, stage: string): string {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const path = folders.map((folder) => resolve(folder, name)).find(isProgram);
  if (path) return path;
  throw new InvalidJobError(
    "DependencyMissing",
    `Stage "${stage}" needs ${name}, which is not on the PATH. Install it (\`apt-get install ${name}\` or ` +
      `\`brew install ${name}\`), or on a cluster give the pool an image that has it.`,
  );
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
