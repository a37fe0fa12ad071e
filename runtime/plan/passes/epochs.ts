// Tells the nodes above a `serve` how often they run, and its sources how to order their splits.
import { type LogicalGraph, producersOf, stepOfKind, upstreamOf } from "../logical/graph.ts";

export function planEpochs(graph: LogicalGraph): LogicalGraph {
  const sink = graph.find((node) => stepOfKind(node, "serve"));
  if (!sink) return graph;
  const { epochs, shuffle } = stepOfKind(sink, "serve")!.serve;
  const above = upstreamOf(graph, producersOf(sink));
  // A limit should let the first rows through, and not wait for the whole listing.
  const seed = graph.some((node) => stepOfKind(node, "limit")) ? undefined : shuffle?.seed;
  return graph.map((node) => {
    if (!above.includes(node)) return node;
    const isSource = producersOf(node).length === 0;
    return { ...node, epochs: epochs > 1 ? epochs : undefined, splitSeed: isSource ? seed : undefined };
  });
}
