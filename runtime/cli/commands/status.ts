import { hasCode } from "../../../operator/api/client.ts";
import { JOB, type JobResource } from "../../../operator/api/resources.ts";
import { JobError } from "../../support/errors.ts";
import { followJob, printJob } from "../cluster/follow.ts";
import { CLUSTER_OPTIONS, clusterError, openSession } from "../cluster/session.ts";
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
  const metadata = { name: operands[0], namespace: values.namespace ?? session.namespace };
  const job = await session.api.get<JobResource>({ ...JOB, metadata }).catch((error: unknown) => {
    if (!hasCode(error, 404) || !error.message.includes('"')) throw clusterError(error, session);
    const message = `There is no job "${metadata.name}" in the namespace ${metadata.namespace}. List them: kubectl get sbj -A`;
    throw new JobError("JobNotFound", message);
  });
  return values.follow ? followJob(session, job, values.json) : printJob(job, values.json);
}
