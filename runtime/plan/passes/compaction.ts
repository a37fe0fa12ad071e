// Adds a node after each file sink, which merges its small files and gives them all one schema.
import { type LogicalGraph, type LogicalNode, redirect, stepOfKind } from "../logical/graph.ts";

export function addCompaction(graph: LogicalGraph): LogicalGraph {
  return graph.reduce((current, sink) => {
    const compaction = compactionOf(sink);
    // The files are final only after compaction, so whatever waited for the sink waits for that.
    return compaction ? [...redirect(current, sink.name, [compaction.name]), compaction] : current;
  }, graph);
}

function compactionOf(sink: LogicalNode): LogicalNode | undefined {
  const step = stepOfKind(sink, "write");
  if (!step?.write.format) return undefined;
  const { name, schema, write } = step;
  return {
    // A public name: it is in the status and in the labels of metrics.
    name: `${name}:rewrite`,
    steps: [{ kind: "compact", name, schema, write, concurrency: 1, retries: 0 }],
    inputs: [{ from: sink.name, kind: "compact", storage: "durable" }],
    resources: { cpu: Math.min(1, sink.resources.cpu || 1), gpu: 0, memory: 0, custom: {} },
    // The sink's pool may be the only one that has its volume.
    pool: sink.pool,
    deterministic: true,
  };
}
