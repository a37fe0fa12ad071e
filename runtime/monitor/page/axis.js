import { svg } from "./dom.js";
import { duration } from "./format.js";

export const AXIS_HEIGHT = 20;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 86_400, 604_800];
const TICK_PIXELS = 64;

/**
 * A scale from times to pixels, and its grid, which counts from the driver's start.
 * @param {{ startedAt: number, from: number, to: number }} time
 * @param {{ left: number, right: number, top: number, bottom: number }} box
 */
export function timeAxis({ startedAt, from, to }, { left, right, top, bottom }) {
  const pixelsPerMs = Math.max(1, right - left) / Math.max(1000, to - from);
  const x = (/** @type {number} */ at) => left + Math.max(0, at - from) * pixelsPerMs;
  const step = 1000 * (TICK_SECONDS.find((seconds) => 1000 * seconds * pixelsPerMs >= TICK_PIXELS) ?? 1e9);
  const grid = [];
  for (
    let elapsed = Math.ceil((from - startedAt) / step) * step;
    startedAt + elapsed <= to;
    elapsed += step
  ) {
    const at = x(startedAt + elapsed);
    const anchor = at > right - 24 ? "end" : "middle";
    grid.push(
      svg("line", { class: "grid", x1: at, x2: at, y1: top, y2: bottom + 3 }),
      svg("text", { x: at, y: bottom + 16, "text-anchor": anchor }, duration(elapsed / 1000)),
    );
  }
  return { x, grid };
}
