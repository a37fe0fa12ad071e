// The parts of the page that are text: the header, the notices, the tiles, and the tables of problems and executors.
/** @import { PageState } from "../page-state.ts" */
import { byId, fill, html, meter } from "./dom.js";
import { bytes, compact, count, duration } from "./format.js";

const TONES = {
  Pending: "",
  Running: "info",
  Succeeded: "good",
  Failed: "bad",
  Interrupted: "warn",
  Disconnected: "warn",
};

/** @param {keyof typeof TONES} phase */
export function showPhase(phase) {
  byId("phase").className = `pill ${TONES[phase]}`;
  fill("phase", phase);
}

/** @param {PageState} state */
export function drawOverview(state) {
  const { job, at, startedAt, policy, generation, progress, buffer, secondsLeft } = state;
  const percent = `${Math.floor(100 * progress)}%`;
  const about = [duration((at - startedAt) / 1000), `${policy} scheduling`];
  if (generation > 1) about.push(`resumed ${count(generation - 1, "time")}`);

  document.title = `${state.last ? state.phase : percent} · ${job}`;
  fill("job", job);
  fill("about", about.join(" · "));
  fill("notices", failureNotice(state), bottleneckNotice(state));
  fill(
    "tiles",
    tile("Progress", percent, secondsLeft ? `about ${duration(Math.ceil(secondsLeft))} left` : "", progress),
    tile("Buffer", bytes(buffer.bytes), `of ${bytes(buffer.limitBytes)}`, buffer.bytes / buffer.limitBytes),
    slotTile(state, "cpu"),
    slotTile(state, "gpu"),
  );
}

/** @param {PageState} state */
function failureNotice({ failure }) {
  return failure && html("div.notice.bad", html("strong", failure.reason), html("pre", failure.message));
}

/** @param {PageState} state */
function bottleneckNotice({ bottleneck }) {
  if (!bottleneck) return undefined;
  const cut = bottleneck.message.indexOf(":") + 1;
  return html(
    "p.notice.warn",
    html("strong", bottleneck.message.slice(0, cut)),
    bottleneck.message.slice(cut),
  );
}

/**
 * The slots in use now, or over the whole run once it has ended.
 * @param {PageState} state
 * @param {"cpu" | "gpu"} slot
 */
function slotTile({ slots, slotSeconds, last }, slot) {
  const title = `${slot.toUpperCase()} slots`;
  const { busy, total } = last ? slotSeconds[slot] : slots[slot];
  if (total === 0 && slotSeconds[slot].total === 0) return undefined;
  return last
    ? tile(title, `${Math.round((100 * busy) / total)}%`, "busy overall", busy / total)
    : tile(title, compact(busy), `of ${compact(total)} busy`, total && busy / total);
}

/**
 * @param {string} title
 * @param {string} value
 * @param {string} note
 * @param {number} fraction
 */
function tile(title, value, note, fraction) {
  const figure = html("dd", html("b", value), html("span.muted", note), meter(1, { amount: fraction }));
  return html("div.tile", html("dt", title), figure);
}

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
