import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { operatorMetrics } from "../../../operator/metrics.ts";
import { METRICS, TASK_DURATION } from "../../../runtime/monitor/metric-list.ts";
import { DASHBOARD_FILE, dashboardJson } from "../../../scripts/dashboard/dashboard.ts";

const read = (path: string) => readFileSync(new URL(`../../../${path}`, import.meta.url), "utf8");
const manual = read("docs/reference/monitoring.md");
const alerts = read("helm/headrace/files/alerts.yaml");

const { registry } = await operatorMetrics({ isLeader: () => true, queueDepth: () => 0, jobs: () => [] });
const metrics = [
  ...[...METRICS, TASK_DURATION].map(({ name, labels, help }) => ({
    name: `headrace_${name}`,
    labels,
    help,
  })),
  ...registry.getMetricsAsArray().map(({ name, labelNames, help }) => ({ name, labels: labelNames, help })),
];

test("the manual lists each metric with its labels and its help, and no other", () => {
  const rows = metrics.map(({ name, labels, help }) =>
    `| \`${name}\` | ${labels.map((label: string) => `\`${label}\``).join(", ")} | ${help} |`.replace(
      "|  |",
      "| |",
    ),
  );
  expect(manual.match(/^\| `headrace_.*/gm)!.sort()).toEqual(rows.sort());
});

test("the manual lists each alert", () => {
  expect(manual.match(/(?<=^\| `)Headrace\w+/gm)).toEqual(alerts.match(/(?<=alert: )\w+/g));
});

test("the dashboard and the alerts use only metrics that exist", () => {
  const used = (dashboardJson() + alerts).match(/headrace_\w+/g)!.map((name) => name.replace(/_bucket$/, ""));
  expect(used.filter((name) => !metrics.some((metric) => metric.name === name))).toEqual([]);
});

test("the chart's dashboard is what `make generate` writes", () => {
  expect(readFileSync(DASHBOARD_FILE, "utf8")).toBe(dashboardJson());
});
