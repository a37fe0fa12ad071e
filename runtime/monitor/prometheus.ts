import type * as client from "prom-client";

export type Prometheus = typeof client;
export type { Counter, Gauge, Histogram, Registry } from "prom-client";

/**
 * The one import of prom-client, which takes 100 ms to load and is being renamed upstream.
 * Give each metric its own `registers`: the library's global registry would be shared between jobs.
 */
export function loadPrometheus(): Promise<Prometheus> {
  return import("prom-client");
}
