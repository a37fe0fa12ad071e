import { followJob, printJob } from "../cluster/follow.ts";
import { retryJob, retryNotice } from "../cluster/retry.ts";
import { CLUSTER_OPTIONS, clusterError, findJob, openSession } from "../cluster/session.ts";
import { ON_CHANGE_OPTION, onChangeOption } from "../job-input.ts";
import { EXIT, parseCommand } from "../options.ts";

const COMMAND = {
  name: "retry",
  operands: ["NAME"],
  about:
    "Resumes a failed job on a cluster, runs a successful one again, or makes a running one take up an edit. Then " +
    "it follows the job. --on-change and --fresh apply to this retry alone.",
  options: {
    ...ON_CHANGE_OPTION,
    fresh: { type: "boolean", help: "Discard the job's progress instead of resuming it" },
    detach: { type: "boolean", short: "d", help: "Return once the retry is asked for" },
    ...CLUSTER_OPTIONS,
  },
} as const;

export async function main(args: string[]): Promise<number> {
  const { values, operands } = parseCommand(COMMAND, args);
  const options = { onChange: onChangeOption(values), fresh: values.fresh };
  const session = openSession(values.context);
  const found = await findJob(session, operands[0]!, values.namespace);
  const job = await retryJob(session, found, options).catch((error: unknown) => {
    throw clusterError(error, session);
  });
  process.stderr.write(`${retryNotice(job)}.\n`);
  if (!values.detach) return followJob(session, job, values.json);
  return values.json ? printJob(job, true) : EXIT.done;
}
