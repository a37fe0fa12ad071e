import type { JobSpecInput } from "../../runtime/spec/schema/job.ts";
import type { JobOptions, JobResult } from "../support/jobs.ts";
import type { Fault } from "./faults.ts";

export interface Pipeline {
  name: string;
  /** The file in this folder that holds its functions. */
  module: string;
  stages: JobSpecInput["stages"];
  /** Whether a replay may diverge, so that the job has to be run again. */
  mayDiverge: boolean;
  /** Running it again repeats no row, so its driver may be killed at any time. */
  isRepeatable?: boolean;
  /** Called before each start of the job, with what ended the last one. It may arrange for a kill in the commit. */
  beforeStart?(lastFault: Fault | undefined): Pick<JobOptions, "args" | "env">;
  /** Throws if the finished job lost, doubled or mixed a row. Otherwise gives the number of rows that it checked. */
  check(job: JobResult): number;
}
