// Tells each incremental sink which sources it holds, and leaves out the caches above it. Such a cache would be filled
// with the rows of new inputs only, and later be taken for the whole.
import type { WriteStep } from "../../protocol/plan.ts";
import { InvalidJobError } from "../../support/errors.ts";
import {
  consumersOf,
  type LogicalGraph,
  type LogicalNode,
  type LogicalStep,
  producersOf,
  redirect,
  stepOfKind,
  upstreamOf,
} from "../logical/graph.ts";

const DEFAULT_SOURCE_COLUMN = "path";

export function planIncremental(graph: LogicalGraph): LogicalGraph {
  const uncached = cachesLeftOut(graph).reduce(leaveOut, graph);
  return uncached.map((node) => {
    const step = incrementalWrite(node);
    return step ? { ...node, steps: [withSources(step, upstreamOf(uncached, [node.name]))] } : node;
  });
}

/** The names of the caches above incremental sinks. */
export function cachesLeftOut(graph: LogicalGraph): string[] {
  const sinks = graph.filter(incrementalWrite).map(({ name }) => name);
  return upstreamOf(graph, sinks).flatMap((node) => stepOfKind(node, "cache")?.name ?? []);
}

function incrementalWrite(node: LogicalNode): WriteStep | undefined {
  const step = stepOfKind(node, "write");
  return step?.write.mode === "incremental" ? step : undefined;
}

function leaveOut(graph: LogicalGraph, cache: string): LogicalGraph {
  const producers = producersOf(graph.find(({ name }) => name === cache)!);
  const twice = consumersOf(graph, cache).find((node) =>
    producersOf(node).some((one) => producers.includes(one)),
  );
  if (twice) {
    throw new InvalidJobError(
      "InvalidSpec",
      `Stage "${twice.name}" takes the same rows with and without the cache "${cache}", which an incremental job ` +
        "leaves out. Remove one of its inputs.",
    );
  }
  return redirect(graph, cache, producers).filter(({ name }) => name !== cache);
}

function withSources(step: WriteStep, above: LogicalNode[]): WriteStep {
  if (step.incremental) return step;
  const reads = above.flatMap((node) => stepOfKind(node, "read") ?? []);
  const [first, ...others] = new Set(reads.map(({ read }) => read.pathColumn));
  const sourceColumn =
    step.write.sourceColumn ?? (others.length === 0 ? first : undefined) ?? DEFAULT_SOURCE_COLUMN;
  const isExact = !above.some(({ steps }) => steps.some(mayMixRows));
  return {
    ...step,
    write: { ...step.write, sourceColumn },
    incremental: { sources: reads.map(({ name }) => name), isExact },
  };
}

/** Built-ins keep the order of a batch, and a batch of one row has only one origin. */
function mayMixRows(step: LogicalStep): boolean {
  return step.kind === "mapBatches" && "module" in step.fn && step.batchSize !== 1;
}
