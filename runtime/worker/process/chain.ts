import type { StageFunction } from "../../protocol/stage-function.ts";
import type { Operator } from "../chunk.ts";
import type { Watched } from "../failures/call-monitor.ts";
import { BatchStep } from "../operators/batch-transform.ts";
import type { StepMeter } from "../operators/meter.ts";
import { RowStep } from "../operators/row-transform.ts";
import type { Scope } from "../operators/scope.ts";

/** Counts the rows that pass from one step to the next, and the time spent from there on. */
function metered(operator: Operator, from: StepMeter | undefined, to: StepMeter | undefined): Operator {
  const timed = (action: () => Promise<void>) => (to ? to.inside.during(action) : action());
  return {
    push(chunk) {
      if (from) from.rowsOut += chunk.origins.length;
      if (to) to.rowsIn += chunk.origins.length;
      return timed(() => operator.push(chunk));
    },
    settle: () => timed(() => operator.settle()),
    end: (columns) => timed(() => operator.end(columns)),
  };
}

/** Links the stage's steps, up to `end`: its sink or its output. `head` takes the source's rows or the inputs. */
export function buildChain(
  scope: Scope,
  functions: Map<string, StageFunction>,
  end: Operator,
): { head: Operator; transforms: Watched[] } {
  const { steps } = scope.stage;
  const meters = scope.meter.steps;
  const transforms: Watched[] = [];
  let head = steps.at(-1)!.kind === "write" ? end : metered(end, meters.at(-1), undefined);
  for (let index = steps.length - 1; index >= 0; index--) {
    const step = steps[index]!;
    if (step.kind === "read") break;
    if ("fn" in step) {
      const Kind = step.kind === "mapBatches" ? BatchStep : RowStep;
      const transform = new Kind(scope, index, functions.get(step.name)!, head);
      transforms.unshift(transform);
      head = transform;
    }
    head = metered(head, meters[index - 1], meters[index]);
  }
  return { head, transforms };
}
