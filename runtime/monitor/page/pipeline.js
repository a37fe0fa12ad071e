/** @import { PageStage, PageState } from "../page-state.ts" */
import { byId, fill, html, inColourOf, meter, svg } from "./dom.js";
import { bytes, compact, count } from "./format.js";
import { layOut } from "./layout.js";

const TONES = { done: "good", running: "info", waiting: "" };

/** @param {PageState} state */
export function drawPipeline(state) {
  const { columns, edges } = layOut(state.stages);
  const stages = new Map(state.stages.map((stage) => [stage.id, stage]));
  /** @param {import("./layout.js").Cell} cell */
  const draw = ({ key, stage: id = -1 }) => {
    const stage = stages.get(id);
    const element = stage ? card(stage, state) : html("div.passage");
    element.id = `cell-${key}`;
    return element;
  };
  fill("columns", ...columns.map((cells) => html("div.column", ...cells.map(draw))));

  const lines = edges.map(({ from, to, cells }) => {
    const flowing = !state.last && stages.get(to)?.done === false && stages.get(from)?.bytesOut !== 0;
    return inColourOf(svg("path", { d: pathThrough(cells), class: flowing ? "flowing" : undefined }), from);
  });
  fill("edges", ...lines);
}

/**
 * @param {PageStage} stage
 * @param {PageState} job
 */
function card(stage, { bottleneck, last }) {
  const isBottleneck = bottleneck?.stage === stage.id;
  const stopped = last && !stage.done;
  const badge = stopped
    ? html("span.pill", "stopped")
    : html(`span.pill.${TONES[stage.state.kind]}`, stage.state.text);
  if (stage.waiting) badge.title = stage.waiting.message;
  const element = html(
    `article.stage.${isBottleneck ? "bottleneck" : ""}`,
    ...stage.steps.map((step, index) => {
      const name = html("b", stage.internal ? stage.name : step.name);
      name.title = `${step.name}: ${step.kind}`;
      const rate = stage.done || last ? "" : `${compact(stage.pace.rowsPerSecond[index] ?? 0)} rows/s`;
      return html(
        "div",
        html("div.row", name, html("span", rate)),
        html("div.row.muted", html("span", step.kind), html("span", count(step.rowsOut, "row"))),
        step.skippedRows > 0 && html("div.skipped", `skipped ${count(step.skippedRows, "row")}`),
      );
    }),
    supply(stage),
    timeSpent(stage),
    html("div.row", html("span.muted", activity(stage)), badge),
  );
  return inColourOf(element, stage.id, "--stage");
}

/**
 * The work that the stage has not taken yet.
 * @param {PageStage} stage
 */
function supply({ splits, queue }) {
  const [title, amount] = splits
    ? ["splits done", `${compact(splits.finished)} of ${compact(splits.total)}${splits.listed ? "" : "+"}`]
    : ["queue", queue.rows > 0 ? `${compact(queue.rows)} rows · ${bytes(queue.bytes)}` : "empty"];
  return html("div.row.muted.supply", html("span", title), html("span", amount));
}

/** @param {PageStage} stage */
function activity({ done, tasks, resources }) {
  if (done) return count(tasks.finished, "task");
  const slot = resources.gpu > 0 ? "GPU" : "CPU";
  return `${count(tasks.running, `${slot} task`)}${tasks.paused > 0 ? `, ${tasks.paused} paused` : ""}`;
}

/** @param {PageStage} stage */
function timeSpent({ computeSeconds, fetchSeconds, publishSeconds, pausedSeconds }) {
  const parts = [
    { amount: computeSeconds, kind: "time-compute", title: "computing" },
    { amount: fetchSeconds, kind: "time-fetch", title: "fetching" },
    { amount: publishSeconds, kind: "time-publish", title: "publishing" },
    { amount: pausedSeconds, kind: "time-paused", title: "waiting for capacity" },
  ];
  const whole = parts.reduce((sum, { amount }) => sum + amount, 0);
  const share = (/** @type {number} */ amount) => Math.round((100 * amount) / (whole || 1));
  return meter(whole, ...parts.map((part) => ({ ...part, title: `${share(part.amount)}% ${part.title}` })));
}

/** @param {string} key */
function boxOf(key) {
  const origin = byId("graph").getBoundingClientRect();
  const { left, right, top, height } = byId(`cell-${key}`).getBoundingClientRect();
  return { left: left - origin.left, right: right - origin.left, y: top + height / 2 - origin.top };
}

/** @param {string[]} cells */
function pathThrough(cells) {
  const boxes = cells.map(boxOf);
  const curves = boxes.flatMap((to, index) => {
    const from = boxes[index - 1];
    if (!from) return [];
    const middle = (from.right + to.left) / 2;
    return `${index === 1 ? "M" : "L"}${from.right},${from.y} C${middle},${from.y} ${middle},${to.y} ${to.left},${to.y}`;
  });
  const { left = 0, y = 0 } = boxes.at(-1) ?? {};
  return `${curves.join(" ")} M${left - 7},${y - 5} L${left - 1},${y} L${left - 7},${y + 5}`;
}
