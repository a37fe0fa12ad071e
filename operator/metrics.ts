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

const PHASES = statusSchema.shape.phase.unwrap().options;

const phaseOf = (job: JobResource) => job.status?.phase ?? "Pending";

export async function operatorMetrics(readings: Readings): Promise<OperatorMetrics> {
  const { Counter, Gauge, Histogram, Registry } = await loadPrometheus();
  const registry = new Registry();
  const about = (name: string, help: string) => ({
    name: `headrace_operator_${name}`,
    help,
    registers: [registry],
  });

  /** A gauge whose series are read anew at each scrape. Each is its value, followed by those of its labels. */
  function gauge(
    name: string,
    help: string,
    labelNames: string[],
    read: () => [number, ...string[]][],
  ): void {
    new Gauge({
      ...about(name, help),
      labelNames,
      collect() {
        this.reset();
        for (const [value, ...labels] of read()) this.labels(...labels).set(value);
      },
    });
  }

  gauge("leader", "1 in the replica that holds the lease.", [], () => [[Number(readings.isLeader())]]);
  gauge("queue_depth", "Jobs that are waiting to be reconciled.", [], () => [[readings.queueDepth()]]);
  gauge("jobs", "Jobs in each phase.", ["phase"], () =>
    PHASES.map((phase) => [readings.jobs().filter((job) => phaseOf(job) === phase).length, phase]),
  );
  gauge(
    "job_phase",
    "1 for each job's current phase, even after its driver has exited.",
    ["job_namespace", "job_name", "phase"],
    () => readings.jobs().map((job) => [1, job.metadata.namespace, job.metadata.name, phaseOf(job)]),
  );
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
