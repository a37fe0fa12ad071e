import type * as client from "prom-client";

export type { Counter, Histogram, Registry } from "prom-client";

/**
 * The one import of prom-client, which takes 100 ms to load and is being renamed upstream.
 * Give each metric its own `registers`: the library's global registry would be shared between jobs.
 */
export function loadPrometheus(): Promise<typeof client> {
  return import("prom-client");
}
