/** @import { PageState } from "../page-state.ts" */
import { fill, html, meter } from "./dom.js";
import { compact, count } from "./format.js";

/** @param {PageState} state */
export function drawProblems({ problems }) {
  const rows = problems.toReversed().map(({ at, level, stage, message }) => {
    const time = html("span.muted", new Date(at).toLocaleTimeString("en-GB"));
    const origin = html(`span.pill.${level === "error" ? "bad" : "warn"}`, stage ?? "job");
    origin.title = level === "error" ? "error" : "warning";
    return row("td", time, origin, html("pre", message));
  });
  fill("problems", rows.length > 0 ? html("table", ...rows) : html("p.muted", "None."));
}

/** @param {PageState} state */
export function drawExecutors({ executors, executorCount, pools, last }) {
  const summary = pools.map(({ name, ready, desired }) => `${name}: ${ready} of ${desired} ready`);
  fill("pools", last ? "" : summary.join(" · "));
  if (executors.length === 0) return fill("executors", html("p.muted", "None is connected."));

  const rows = executors.map(({ name, pool, draining, slots, busy }) =>
    row(
      "td",
      html("span", `${name} `, draining && html("span.pill.warn", "draining")),
      pool,
      usage(busy.cpu, slots.cpu),
      usage(busy.gpu, slots.gpu),
    ),
  );
  const hidden = executorCount - executors.length;
  fill(
    "executors",
    html("table", row("th", "Name", "Pool", "CPU", "GPU"), ...rows),
    hidden > 0 && html("p.muted", `and ${count(hidden, "more executor")}`),
  );
}

/**
 * @param {"td" | "th"} tag
 * @param {(Node | string)[]} cells
 */
function row(tag, ...cells) {
  return html("tr", ...cells.map((cell) => html(tag, cell)));
}

/**
 * @param {number} busy
 * @param {number} total
 */
function usage(busy, total) {
  if (total === 0) return "";
  return html("div.usage", meter(total, { amount: busy }), `${compact(busy)}/${compact(total)}`);
}
