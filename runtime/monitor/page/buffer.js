/** @import { PageState } from "../page-state.ts" */
import { AXIS_HEIGHT, timeAxis } from "./axis.js";
import { byId, fill, inColourOf, svg } from "./dom.js";
import { bytes } from "./format.js";

/** A cap that is further above the peak than this would flatten the chart, and is left off it. */
const MAX_HEADROOM = 4;

/** @param {PageState} state */
export function drawBuffer({ history, buffer, stages, startedAt, at }) {
  const { clientWidth: width, clientHeight: height } = byId("buffer");
  const box = { left: 58, right: width, top: 16, bottom: height - AXIS_HEIGHT };
  const peak = Math.max(1024, ...history.map((point) => point.total));
  const showsCap = buffer.limitBytes <= MAX_HEADROOM * peak;
  const highest = showsCap ? Math.max(buffer.limitBytes, peak) : 2 ** Math.ceil(Math.log2(peak));
  const y = (/** @type {number} */ amount) => box.bottom - ((box.bottom - box.top) * amount) / highest;
  const { x, grid } = timeAxis({ startedAt, from: startedAt, to: at }, box);

  const levels = [0, highest / 2, highest].flatMap((amount) => [
    svg("line", { class: "grid", x1: box.left, x2: box.right, y1: y(amount), y2: y(amount) }),
    svg("text", { x: box.left - 6, y: y(amount) + 4, "text-anchor": "end" }, bytes(amount)),
  ]);
  /** The top of the stack of the stages before `id`. */
  const outline = (/** @type {number} */ id) =>
    history.map((point) => {
      const below = point.bytes.slice(0, id).reduce((sum, amount) => sum + amount, 0);
      return `${x(point.at).toFixed(1)},${y(below).toFixed(1)}`;
    });
  const areas = stages.map(({ id, name }) => {
    const points = [...outline(id + 1), ...outline(id).reverse()].join(" ");
    return inColourOf(svg("polygon", { class: "area", points }, svg("title", {}, name)), id);
  });
  const capY = y(buffer.limitBytes);
  const cap = showsCap
    ? [
        svg("line", { class: "cap", x1: box.left, x2: box.right, y1: capY, y2: capY }),
        svg("text", { class: "cap", x: box.right, y: capY - 5, "text-anchor": "end" }, "cap"),
      ]
    : [];

  const label = `The buffer over time. It peaked at ${bytes(buffer.peakBytes)}.`;
  const chart = { class: "chart", width, height, role: "img", "aria-label": label };
  fill("buffer", svg("svg", chart, ...grid, ...levels, ...areas, ...cap));
}
