/** @import { PageState } from "../page-state.ts" */
import { drawBuffer, drawTimeline } from "./charts.js";
import { drawExecutors, drawOverview, drawProblems, showPhase } from "./overview.js";
import { drawPipeline } from "./pipeline.js";

const RECONNECT_MS = 1000;

/** @type {PageState | undefined} */
let state;

function draw() {
  if (!state) return;
  document.querySelector("main")?.removeAttribute("hidden");
  drawOverview(state);
  drawPipeline(state);
  drawTimeline(state);
  drawBuffer(state);
  drawProblems(state);
  drawExecutors(state);
}

/** The browser gives up on a stream that is refused, as it is while a driver starts, so retry by hand. */
function connect() {
  const events = new EventSource("events");
  events.addEventListener("message", ({ data }) => {
    state = /** @type {PageState} */ (JSON.parse(data));
    if (state.last) events.close();
    showPhase(state.phase);
    draw();
  });
  events.addEventListener("error", () => {
    events.close();
    showPhase("Disconnected");
    setTimeout(connect, RECONNECT_MS);
  });
}

addEventListener("resize", draw);
connect();
