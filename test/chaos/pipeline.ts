import type { JobSpecInput } from "../../runtime/spec/schema/job.ts";
import type { JobResult } from "../support/jobs.ts";

export interface Pipeline {
  name: string;
  /** The file in this folder that holds its functions. */
  module: string;
  stages: JobSpecInput["stages"];
  /** Whether a replay may diverge, so that the job has to be run again. */
  mayDiverge: boolean;
  /** Throws if the finished job lost, doubled or mixed a row. Otherwise gives the number of rows that it checked. */
  check(job: JobResult): number;
}
