import { parseBytes } from "./quantity.ts";
import type { StageSpec } from "./schema/stage.ts";

/** An amount of each resource. `cpu` and `gpu` may be fractions; `memory` is in bytes. */
export interface Resources {
  cpu: number;
  gpu: number;
  memory: number;
  custom: Record<string, number>;
}

/** What one task or instance of a stage holds, with the defaults filled in. */
export function stageResources({ resources = {}, serve }: Pick<StageSpec, "resources" | "serve">): Resources {
  const { gpu = 0, cpu = gpu > 0 || serve ? 0 : 1, memory = 0, custom = {} } = resources;
  return { cpu, gpu, memory: parseBytes(memory), custom };
}

/** Combines amounts resource by resource, starting from nothing. */
export function combineAmounts(all: Resources[], combine: (a: number, b: number) => number): Resources {
  const fold = (amounts: number[]) => amounts.reduce((total, amount) => combine(total, amount), 0);
  const names = new Set(all.flatMap(({ custom }) => Object.keys(custom)));
  return {
    cpu: fold(all.map(({ cpu }) => cpu)),
    gpu: fold(all.map(({ gpu }) => gpu)),
    memory: fold(all.map(({ memory }) => memory)),
    custom: Object.fromEntries(
      [...names].map((name) => [name, fold(all.map((one) => customAmount(one, name)))]),
    ),
  };
}

/** Safe for names such as `constructor`. */
export function customAmount({ custom }: Resources, name: string): number {
  return Object.hasOwn(custom, name) ? (custom[name] ?? 0) : 0;
}
