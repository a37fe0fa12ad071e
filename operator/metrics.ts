import {
  type Counter,
  type Histogram,
  loadPrometheus,
  type Registry,
} from "../runtime/monitor/prometheus.ts";
import { statusSchema } from "../runtime/spec/schema/status.ts";
import type { JobResource } from "./api/resources.ts";

export interface OperatorMetrics {
  registry: Registry;
  reconciles: Counter;
  errors: Counter;
  writes: Counter;
  duration: Histogram;
}

interface Readings {
  isLeader(): boolean;
  queueDepth(): number;
  /** Empty in a replica that does not lead. */
  jobs(): JobResource[];
}

const phaseOf = (job: JobResource) => job.status?.phase ?? "Pending";

export async function operatorMetrics(readings: Readings): Promise<OperatorMetrics> {
  const { Counter, Gauge, Histogram, Registry } = await loadPrometheus();
  const registry = new Registry();
  const about = (name: string, help: string) => ({
    name: `headrace_operator_${name}`,
    help,
    registers: [registry],
  });

  new Gauge({
    ...about("leader", "1 in the replica that holds the lease."),
    collect() {
      this.set(Number(readings.isLeader()));
    },
  });
  new Gauge({
    ...about("queue_depth", "Jobs that are waiting to be reconciled."),
    collect() {
      this.set(readings.queueDepth());
    },
  });
  new Gauge({
    ...about("jobs", "Jobs in each phase."),
    labelNames: ["phase"],
    collect() {
      for (const phase of statusSchema.shape.phase.unwrap().options) this.set({ phase }, 0);
      for (const job of readings.jobs()) this.inc({ phase: phaseOf(job) });
    },
  });
  new Gauge({
    ...about("job_phase", "1 for each job's current phase, even after its driver has exited."),
    labelNames: ["job_namespace", "job_name", "phase"],
    collect() {
      this.reset();
      for (const job of readings.jobs()) {
        this.set(
          { job_namespace: job.metadata.namespace, job_name: job.metadata.name, phase: phaseOf(job) },
          1,
        );
      }
    },
  });
  return {
    registry,
    reconciles: new Counter(about("reconciles_total", "Reconciliations of a job.")),
    errors: new Counter(about("reconcile_errors_total", "Reconciliations that failed and will be retried.")),
    writes: new Counter(about("api_writes_total", "Write requests to the API server, excluding the lease.")),
    duration: new Histogram({
      ...about("reconcile_duration_seconds", "The duration of a reconciliation."),
      buckets: [0.005, 0.025, 0.1, 0.5, 2.5, 10],
    }),
  };
}
