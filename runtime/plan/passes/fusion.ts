// Joins neighbouring nodes, so that they run as one task, wherever that changes nothing but the speed.
import { isCpuOnly, isPython } from "../../protocol/plan.ts";
import {
  consumersOf,
  type LogicalGraph,
  type LogicalNode,
  producersOf,
  stepOfKind,
} from "../logical/graph.ts";

export function fuse(graph: LogicalGraph): LogicalGraph {
  const chains: LogicalNode[][] = [];
  for (const node of graph) {
    const chain = chains.find((one) => one.at(-1)!.name === producersOf(node)[0]);
    const notFusedBecause = chain && obstacle(graph, chain, node);
    if (chain && !notFusedBecause) chain.push(node);
    else chains.push([{ ...node, notFusedBecause }]);
  }
  const fusedNames = new Map(chains.map((chain) => [chain.at(-1)!.name, nameOf(chain)]));
  return chains.map((chain) => ({
    ...merge(chain),
    inputs: chain[0]!.inputs.map((input) => ({ ...input, from: fusedNames.get(input.from)! })),
  }));
}

/** The first reason why `next` cannot join the chain that ends in its input. */
function obstacle(graph: LogicalGraph, chain: LogicalNode[], next: LogicalNode): string | undefined {
  const last = chain.at(-1)!;
  const pair = [last, next];
  const kinds = [...chain, next].map(({ steps }) => steps[0]!.kind);
  const write = stepOfKind(next, "write")?.write;
  const obstacles: [applies: boolean, why: string][] = [
    [next.inputs.length > 1, "it is a union"],
    [consumersOf(graph, last.name).length > 1, "its input branches"],
    [pair.some((node) => node.fuse === false), "of fuse: false"],
    [kinds.includes("serve"), "a serve hands out the rows of all tasks"],
    [kinds.includes("limit"), "a limit counts rows across tasks"],
    [
      pair.some(({ resources }) => !isCpuOnly(resources)),
      "a GPU, memory or a custom resource is held by one stage alone",
    ],
    [last.resources.cpu !== next.resources.cpu, "the resources differ"],
    [last.pool !== next.pool, "the pools differ"],
    [
      last.steps.some(isPython) !== next.steps.some(isPython) && !pair.some(isBuiltInIo),
      "the language changes",
    ],
    // Fused, a stage with one instance would hold its neighbour to one as well.
    [last.instances?.max !== next.instances?.max, "instances.max differs"],
    [
      next.fullBatchRows !== undefined && kinds.includes("filter"),
      "its batches are filled from many tasks of the filter",
    ],
    [
      write?.module !== undefined && !chain.every(isBuiltInIo),
      "a custom sink must get the same rows under a key in every attempt",
    ],
    // The buffer limit does not count a non-deterministic stage's outputs, and fusing would exempt this one's too.
    [!last.deterministic && next.deterministic && !write, "its input is not deterministic"],
  ];
  return obstacles.find(([applies]) => applies)?.[1];
}

/** Such a step fuses with Python, since a worker reads and writes files while its Python process computes. */
function isBuiltInIo(node: LogicalNode): boolean {
  const io = stepOfKind(node, "read")?.read ?? stepOfKind(node, "write")?.write;
  return io !== undefined && !io.module;
}

function nameOf(chain: LogicalNode[]): string {
  return chain.map(({ name }) => name).join("+");
}

/** The nodes of a chain agree in their resources, pool and `instances.max`. */
function merge(chain: LogicalNode[]): LogicalNode {
  const bounds = chain.flatMap(({ instances }) => instances ?? []);
  // Behind a `flatMap`, a count of input rows says nothing about a batch: 32 frames are not 32 videos.
  const batching = chain.find((node) => node.fullBatchRows !== undefined || stepOfKind(node, "flatMap"));
  return {
    ...chain[0]!,
    name: nameOf(chain),
    steps: chain.flatMap(({ steps }) => steps),
    instances: bounds[0] && { ...bounds[0], min: Math.max(...bounds.map(({ min }) => min)) },
    fullBatchRows: batching?.fullBatchRows,
    deterministic: chain.every(({ deterministic }) => deterministic),
  };
}
