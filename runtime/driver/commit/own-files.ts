import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { DriverOptions } from "../api.ts";

/** What no sink may overwrite: the job's state, its code, and files that its arguments name, such as a model. */
export function ownFiles({ stateUrl, codeDir, manifestDir = codeDir, code, plan }: DriverOptions): string[] {
  const steps = plan.stages.flatMap((stage) => stage.steps);
  const args = steps.flatMap((step) => ("args" in step ? Object.values(step.args) : []));
  const names = [...Object.keys(code), ...args.filter((value) => typeof value === "string")];
  const files = names.flatMap((name) => [resolve(codeDir, name), resolve(manifestDir, name)]).filter(isFile);
  return [stateUrl, codeDir, manifestDir, ...new Set(files)];
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    // Most arguments are not paths at all.
    return false;
  }
}
