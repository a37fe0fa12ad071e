import { fork } from "node:child_process";
import { JobError } from "../errors.ts";
import { entryPath } from "./entry.ts";

export interface Call {
  /** A module under `runtime`, as `entryPath` names it, and the function that it exports. */
  module: string;
  name: string;
  args: unknown[];
}

export type Answer = { value: unknown } | { error: { name: string; message: string; reason?: string } };

/** Makes a call in a new process that has `env`, for code that is not ours and so reads `process.env`. */
export async function callInSubprocess<T>(
  call: Call,
  env: NodeJS.ProcessEnv,
  signal?: AbortSignal,
): Promise<T> {
  signal?.throwIfAborted();
  // In a group of its own, it is not ended by a Ctrl-C that the program handles.
  const child = fork(entryPath("support/subprocess/main"), {
    env,
    execArgv: [],
    serialization: "advanced",
    stdio: ["ignore", "inherit", "inherit", "ipc"],
    detached: true,
    signal,
    killSignal: "SIGKILL",
  });
  try {
    const answer = await new Promise<Answer>((resolve, reject) => {
      child.once("message", resolve).on("error", reject);
      child.once("close", (code, killedBy) =>
        reject(
          new Error(`its process ${killedBy ? `was killed by ${killedBy}` : `exited with code ${code}`}`),
        ),
      );
      child.send(call);
    });
    if ("value" in answer) return answer.value as T;
    const { name, message, reason } = answer.error;
    throw reason ? new JobError(reason, message) : Object.assign(new Error(message), { name });
  } finally {
    child.kill("SIGKILL");
  }
}
