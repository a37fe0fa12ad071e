import { setTimeout as sleep } from "node:timers/promises";
import type { AttemptSpan, Snapshot } from "../driver/snapshot.ts";
import { deferred } from "../support/async.ts";
import { type MetricDefinition, METRICS, TASK_DURATION } from "./metric-list.ts";
import { loadPrometheus, type Registry } from "./prometheus.ts";

/** Durations wait for the first scrape, so that a short job never loads the library. */
const MAX_WAITING_DURATIONS = 10_000;
/** How late a scrape may come. */
const SCRAPE_SLACK_MS = 2000;

/** The driver's metrics. All but task durations are read from a snapshot at each scrape. */
export class Metrics {
  readonly #namespace: string | undefined;
  readonly #durations: Duration[] = [];
  #update: Promise<Update> | undefined;

  constructor(namespace?: string) {
    this.#namespace = namespace;
  }

  addSpan({ outcome, stage, startedAt, endedAt }: AttemptSpan): void {
    if (outcome === "finished") this.#durations.push({ stage, seconds: (endedAt - startedAt) / 1000 });
  }

  /** Keeps memory bounded in a job that nobody scrapes. */
  async flushIfFull(snapshot: Snapshot): Promise<void> {
    if (this.#durations.length >= MAX_WAITING_DURATIONS) await this.registry(snapshot);
  }

  /** The registry, brought up to date. */
  async registry(snapshot: Snapshot): Promise<Registry> {
    const update = await (this.#update ??= register(snapshot, this.#namespace));
    return update(snapshot, this.#durations.splice(0));
  }
}

type Duration = { stage: number; seconds: number };
type Update = (snapshot: Snapshot, durations: Duration[]) => Registry;

async function register(snapshot: Snapshot, namespace: string | undefined): Promise<Update> {
  const prometheus = await loadPrometheus();
  const registry = new prometheus.Registry();
  // Prometheus sets `job` and `instance` itself, and scrape configurations set `namespace` in several ways.
  registry.setDefaultLabels({ job_name: snapshot.job, ...(namespace && { job_namespace: namespace }) });
  const optionsOf = ({ name, help, labels }: Omit<MetricDefinition, "read">) => ({
    name: `headrace_${name}`,
    help,
    labelNames: labels,
    registers: [registry],
  });

  const updates = METRICS.map((metric): ((snapshot: Snapshot) => void) => {
    if (!metric.name.endsWith("_total")) {
      const gauge = new prometheus.Gauge(optionsOf(metric));
      return (snapshot) => {
        gauge.reset();
        for (const [labels, value] of metric.read(snapshot)) gauge.labels(...labels).set(value);
      };
    }
    const counter = new prometheus.Counter(optionsOf(metric));
    const highest = new Map<string, number>();
    return (snapshot) => {
      counter.reset();
      // Until the journal is read, totals are 0, and the step from there would look like a burst of work.
      if (snapshot.phase === "Pending") return;
      for (const [labels, value] of metric.read(snapshot)) {
        // A lost attempt's counts are rolled back, and Prometheus would read any fall as a restart from zero.
        const key = labels.join();
        highest.set(key, Math.max(value, highest.get(key) ?? 0));
        counter.labels(...labels).inc(highest.get(key));
      }
    };
  });

  const histogram = new prometheus.Histogram({ ...optionsOf(TASK_DURATION), buckets: TASK_DURATION.buckets });
  for (const { name } of snapshot.stages) histogram.zero({ stage: name });
  return (latest, durations) => {
    for (const update of updates) update(latest);
    for (const { stage, seconds } of durations) histogram.labels(latest.stages[stage]!.name).observe(seconds);
    return registry;
  };
}

/** Keeps a finished driver alive for one more scrape, without which its counters would end short. */
export class LastScrape {
  #latest: number | undefined;
  #intervalMs: number | undefined;
  #next = deferred();

  /** Call it when a scrape by a Prometheus begins, and its result when the reply has gone. */
  begin(now: number): () => void {
    if (this.#latest !== undefined) this.#intervalMs = now - this.#latest;
    this.#latest = now;
    const waiting = this.#next;
    this.#next = deferred();
    return waiting.resolve;
  }

  /** Zero when nobody scrapes, or when the next scrape is known to be too far off. */
  maxWaitMs(now: number, limitMs: number): number {
    if (this.#latest === undefined) return 0;
    const dueInMs = this.#latest + (this.#intervalMs ?? 0) - now;
    if (dueInMs > limitMs) return 0;
    return this.#intervalMs === undefined ? limitMs : Math.min(limitMs, this.#intervalMs + SCRAPE_SLACK_MS);
  }

  async wait(limitMs: number): Promise<void> {
    const maxWaitMs = this.maxWaitMs(Date.now(), limitMs);
    if (maxWaitMs === 0) return;
    const timer = new AbortController();
    await Promise.race([this.#next.promise, sleep(maxWaitMs, undefined, timer)]);
    timer.abort();
  }
}
