import { followJob, printJob } from "../cluster/follow.ts";
import { CLUSTER_OPTIONS, findJob, openSession } from "../cluster/session.ts";
import { parseCommand } from "../options.ts";

const COMMAND = {
  name: "status",
  operands: ["NAME"],
  about:
    "Shows a job on a cluster: its stages, its executors, and what it is waiting for. Exits with 1 if " +
    "it has failed.",
  options: {
    ...CLUSTER_OPTIONS,
    follow: { type: "boolean", short: "f", help: "Follow the job until it ends" },
  },
} as const;

export async function main(args: string[]): Promise<number> {
  const { values, operands } = parseCommand(COMMAND, args);
  const session = openSession(values.context);
  const job = await findJob(session, operands[0]!, values.namespace);
  return values.follow ? followJob(session, job, values.json) : printJob(job, values.json);
}
