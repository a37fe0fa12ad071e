import type { JobSpec } from "../../spec/job.ts";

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

/** Sets variables in this process, where the driver's storage client looks for them. Returns the undo. */
export function setEnvironment(variables: Record<string, string>): () => void {
  const before = Object.keys(variables).map((name) => [name, process.env[name]] as const);
  Object.assign(process.env, variables);
  return () => {
    for (const [name, value] of before) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  };
}
