import { parseCommand } from "../options.ts";
import { RUN_OPTIONS, runJob } from "../run-job.ts";
import { commandWith } from "../same-command.ts";

const COMMAND = {
  name: "run",
  operands: ["JOB.yaml"],
  about: "Runs a job on this machine. Running an interrupted job again resumes it.",
  options: RUN_OPTIONS,
} as const;

export function main(args: string[]): Promise<number> {
  const { values, operands } = parseCommand(COMMAND, args);
  return runJob(operands[0]!, values, commandWith(COMMAND.name, args));
}
