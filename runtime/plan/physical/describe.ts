import type { PhysicalStage, Plan, Pool, Step } from "../../protocol/plan.ts";
import { count, formatBytes } from "../../support/units.ts";
import { describeFootprint } from "./describe-footprint.ts";
import { describeResources } from "./fit.ts";

/** The plan as `headrace explain` prints it. `cuts` says, by id, why a stage is not fused with its input. */
export function describePlan(job: string, plan: Plan, pools: Pool[], cuts: (string | undefined)[]): string {
  const stages = plan.stages.filter((stage) => stage.rewrites === undefined);
  const steps = stages.flatMap((stage) => stage.steps);
  const width = Math.max(...steps.map(({ name }) => name.length));
  const cap = plan.policy === "staged" ? "no cap" : `a buffer of ${formatBytes(plan.bufferLimit)}`;
  return [
    `${job}: ${count(steps.length, "stage")} in ${count(stages.length, "physical stage")}`,
    ...plan.stages.flatMap((stage) => [
      "",
      heading(stage, plan),
      ...stage.steps.map((step) => `     ${step.name.padEnd(width)}  ${action(step)}`),
      ...(cuts[stage.id] ? [`     Not fused with its input, because ${cuts[stage.id]}.`] : []),
      ...(stage.steps.at(-1)!.kind === "read" && stage.consumers.length === 0
        ? ["     Idle in a job that fills the cache. In later jobs it replaces the stages above the cache."]
        : []),
    ]),
    "",
    `Scheduling: ${plan.policy}, ${cap}, partitions of up to ${formatBytes(plan.partitionSize)}`,
    ...pools.map(({ name, min, max, slots }) => {
      const size = `${min < max ? `${min} to ` : ""}${count(max, "executor")}`;
      return `Pool ${name}: ${size} with ${describeResources(slots)}`;
    }),
    "",
    ...describeFootprint(plan, pools),
  ].join("\n");
}

function heading(stage: PhysicalStage, { stages }: Plan): string {
  const { id, name, inputs, resources, pool, instances, rewrites, deterministic } = stage;
  const traits = [
    describeResources(resources),
    pool && `pool ${pool}`,
    instances && (instances.max ? `up to ${count(instances.max, "instance")}` : "on instances"),
    !deterministic && "not deterministic",
  ];
  const from = inputs.length > 0 ? ` <- ${inputs.map((input) => stages[input]!.name).join(", ")}` : "";
  const after = rewrites === undefined ? "" : `, after ${stages[rewrites]!.name}`;
  return `${rewrites === undefined ? `${id + 1}.`.padEnd(3) : "Then "}${name} (${traits.filter(Boolean).join(", ")})${from}${after}`;
}

function action(step: Step): string {
  switch (step.kind) {
    case "read": {
      const { format, module, path = [], count: rows, splits } = step.read;
      const paths = [path].flat();
      const what =
        rows === undefined
          ? paths.length > 1
            ? count(paths.length, "path")
            : paths[0]
          : `of ${count(rows, "row")}`;
      return ["read", format ?? module, what, splits && `in ${count(splits, "split")}`]
        .filter(Boolean)
        .join(" ");
    }
    case "write": {
      const { format, module, path, mode } = step.write;
      return format ? `write ${format} to ${path} (${mode})` : `write through ${module}`;
    }
    case "rewrite":
      return "merge small files and give all one schema, if needed";
    case "serve": {
      const { consumers, equal, epochs, shuffle } = step.serve;
      const order = shuffle ? `, shuffling ${count(shuffle.bufferRows, "row")} at a time` : "";
      return `serve ${count(epochs, "epoch")} to ${count(consumers, "consumer")}${equal ? ", equally" : ""}${order}`;
    }
    case "limit":
      return `limit to ${count(step.rows, "row")}`;
    default: {
      const fn = "use" in step.fn ? step.fn.use : `${step.fn.export} in ${step.fn.module}`;
      return `${step.kind} ${fn}${step.batchSize ? `, ${count(step.batchSize, "row")} a batch` : ""}`;
    }
  }
}
