import type { JobSpec } from "../spec/schema/job.ts";

/** The variables that `spec.env` sets, with `$(NAME)` expanded as Kubernetes does it. */
export function jobEnvironment({ env = [] }: JobSpec, inherited: NodeJS.ProcessEnv): Record<string, string> {
  const values = new Map<string, string>();
  const lookUp = (name: string) =>
    values.get(name) ?? (Object.hasOwn(inherited, name) ? inherited[name] : undefined);
  for (const { name, value = "", valueFrom } of env) {
    if (valueFrom) continue;
    values.set(
      name,
      value.replace(/\$\$|\$\(([^()]+)\)/g, (whole, other?: string) =>
        other ? (lookUp(other) ?? whole) : "$",
      ),
    );
  }
  return Object.fromEntries(values);
}
