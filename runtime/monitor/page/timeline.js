/** @import { PageState } from "../page-state.ts" */
/** @import { Bar } from "../history.ts" */
import { AXIS_HEIGHT, timeAxis } from "./axis.js";
import { byId, fill, html, inColourOf, svg } from "./dom.js";

const LABEL_WIDTH = 62;
const HEADING_HEIGHT = 20;
/** Lanes share this height, within the bounds of their pitch. */
const ROOMY_HEIGHT = 160;
const LANE_PITCH = { least: 14, most: 40 };

/** @param {PageState} state */
export function drawTimeline({ timeline, stages, startedAt, at }) {
  fill("stage-legend", ...stages.map(({ id, name }) => html("li", inColourOf(html("i"), id), name)));
  const { lanes, from, partial } = timeline;
  if (lanes.length === 0)
    return fill("timeline", html("p.muted", "No task has run in the last two minutes."));

  const names = new Map(stages.map(({ id, name }) => [id, name]));
  const executors = new Set(lanes.map(({ executor }) => executor));
  const pitch = Math.max(
    LANE_PITCH.least,
    Math.min(LANE_PITCH.most, Math.floor(ROOMY_HEIGHT / lanes.length)),
  );
  const headingHeight = executors.size > 1 ? HEADING_HEIGHT : 0;
  const width = byId("timeline").clientWidth;
  const bottom = lanes.length * pitch + executors.size * headingHeight;
  const { x, grid } = timeAxis(
    { startedAt, from, to: at },
    { left: LABEL_WIDTH, right: width, top: 0, bottom },
  );

  /**
   * @param {Bar} bar
   * @param {number} y
   */
  const drawBar = ({ stage, task, from, to, mark }, y) => {
    const length = x(to) - x(from);
    const shape = { x: x(from), y, width: length > 3 ? length - 1 : length, height: pitch - 4 };
    const title = `${names.get(stage)}, task ${task}, ${((to - from) / 1000).toFixed(2)}s${mark ? `, ${mark}` : ""}`;
    return inColourOf(svg("rect", { class: `bar ${mark ?? ""}`, ...shape }, svg("title", {}, title)), stage);
  };

  let top = 0;
  const rows = lanes.map(({ executor, name, bars }, index) => {
    const isFirst = headingHeight > 0 && executor !== lanes[index - 1]?.executor;
    const y = top + (isFirst ? headingHeight : 0);
    top = y + pitch;
    return svg(
      "g",
      {},
      isFirst && svg("text", { class: "executor", x: 0, y: y - 6 }, executor),
      svg("text", { x: 0, y: y + pitch / 2 + 2 }, name),
      svg("rect", { class: "lane", x: LABEL_WIDTH, y, width: width - LABEL_WIDTH, height: pitch - 4 }),
      ...bars.map((bar) => drawBar(bar, y)),
    );
  });

  const label = "The stage that held each slot, over time.";
  const chart = { class: "chart", width, height: bottom + AXIS_HEIGHT, role: "img", "aria-label": label };
  fill(
    "timeline",
    svg("svg", chart, ...grid, ...rows),
    partial && html("p.muted", "Only the first executors of each pool are shown."),
  );
}
