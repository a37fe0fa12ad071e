import type { TransformStep } from "../protocol/plan.ts";
import type { StageFunction } from "../protocol/stage-function.ts";
import { PythonFunction } from "./function.ts";

export interface PythonOptions {
  /** Names the interpreter and is inherited by it. Defaults to this process's environment. */
  env?: NodeJS.ProcessEnv;
}

/**
 * A stage's Python export, run by a child process that `setup` starts. A call that hangs or kills the process
 * is rejected like one that raises, and the other calls in flight are run again in a new process.
 */
export function loadPython(step: TransformStep, options: PythonOptions = {}): StageFunction {
  if (!("module" in step.fn)) throw new Error(`Stage "${step.name}" is a built-in, not a Python module.`);
  return new PythonFunction(step, step.fn, options.env ?? process.env);
}
