import { constants } from "node:os";
import { EXIT_NO_NUMPY, EXIT_TOO_OLD } from "../protocol/python-channel.ts";
import { errorCode, JobError, messageOf } from "../support/errors.ts";

const THREAD_VARIABLES = [
  "OMP_NUM_THREADS",
  "MKL_NUM_THREADS",
  "OPENBLAS_NUM_THREADS",
  "VECLIB_MAXIMUM_THREADS",
  "NUMEXPR_NUM_THREADS",
  "RAYON_NUM_THREADS",
  "POLARS_MAX_THREADS",
];

export function interpreterOf(env: NodeJS.ProcessEnv): string {
  return env.HEADRACE_PYTHON || "python3";
}

/** Left alone, each library in each instance would start a thread for every core of the machine. */
export function withThreadLimits(env: NodeJS.ProcessEnv, cpus: number): NodeJS.ProcessEnv {
  const threads = env.OMP_NUM_THREADS ?? String(Math.max(1, Math.floor(cpus)));
  return { ...env, ...Object.fromEntries(THREAD_VARIABLES.map((name) => [name, env[name] ?? threads])) };
}

export function spawnFailure(error: unknown, env: NodeJS.ProcessEnv): JobError {
  const isMissing = errorCode(error) === "ENOENT";
  const problem = isMissing ? "does not exist" : `cannot be run (${errorCode(error) ?? messageOf(error)})`;
  const message = env.HEADRACE_PYTHON
    ? `HEADRACE_PYTHON names ${env.HEADRACE_PYTHON}, which ${problem}. ` +
      "Set it to the path of an interpreter, such as .venv/bin/python."
    : `python3 ${isMissing ? "is not on the PATH" : problem}. Install Python, or set HEADRACE_PYTHON to ` +
      "an interpreter. On a cluster, give the stage's pool an image that has one.";
  return new JobError("PythonNotFound", message);
}

/** Explains the exit codes by which `start.py` refuses an interpreter. */
export function refusal(code: number | null, interpreter: string): JobError | undefined {
  if (code === EXIT_TOO_OLD) {
    return new JobError(
      "PythonTooOld",
      `${interpreter} is older than Python 3.9. Set HEADRACE_PYTHON to a newer one.`,
    );
  }
  if (code !== EXIT_NO_NUMPY) return undefined;
  return new JobError(
    "PythonPackageMissing",
    `${interpreter} has no numpy. Install it with \`${interpreter} -m pip install numpy pyarrow\`, ` +
      "or set HEADRACE_PYTHON to an interpreter that has them.",
  );
}

export function describeExit(code: number | null, signal: NodeJS.Signals | null): string {
  // A wrapper script reports its child's signal as 128 more than its number.
  const isKilled = signal === "SIGKILL" || code === 128 + constants.signals.SIGKILL;
  if (isKilled) return "was killed by SIGKILL, probably out of memory";
  return signal ? `was killed by ${signal}` : `exited with code ${code}`;
}
