// Writes the chart's Grafana dashboard. A test fails when the file is stale.
import { writeFileSync } from "node:fs";
import { DASHBOARD_FILE, dashboardJson } from "./dashboard/dashboard.ts";

writeFileSync(DASHBOARD_FILE, dashboardJson());
