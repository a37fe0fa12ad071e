// What a plan says about its incremental sinks.
import type { FileSinkSpec } from "../../connectors/files/layout/paths.ts";
import { digest } from "../../plan/logical/cache-key.ts";
import { changesBetween, type StageVersion, type StageVersions } from "../../plan/versions/changes.ts";
import type { Plan, ReadStep } from "../../protocol/plan.ts";

export interface IncrementalSink {
  /** Of the physical stage that it ends. */
  id: number;
  name: string;
  write: FileSinkSpec;
  isExact: boolean;
  /** The physical stages that read its inputs. A run with none only adds rows. */
  sources: { id: number; step: ReadStep }[];
}

/** These choose which files are read, or how files are laid out, and decide no row of an input. */
const NOT_CODE = /^(read\.(path|splits|secretName)|write\..*)$/;

export function incrementalSinks({ stages }: Plan): IncrementalSink[] {
  const reads = stages.flatMap(({ id, steps: [step] }) => (step?.kind === "read" ? { id, step } : []));
  return stages.flatMap(({ id, steps }) => {
    const last = steps.at(-1);
    if (last?.kind !== "write" || !last.incremental) return [];
    const { sources, isExact } = last.incremental;
    const own = reads.filter(({ step }) => sources.includes(step.name));
    return { id, name: last.name, write: last.write as FileSinkSpec, isExact, sources: own };
  });
}

/** The versions of the stages that make a sink's rows. Caches are left out, as they are from the plan. */
export function codeOf(versions: StageVersions, { name }: IncrementalSink): StageVersions {
  const isCache = (stage: string) => "cache.path" in versions[stage]!.fields;
  const inputsOf = (stage: string): string[] =>
    versions[stage]!.inputs.flatMap((input) => (isCache(input) ? inputsOf(input) : input));
  const above = new Set([name]);
  for (const stage of above) for (const input of inputsOf(stage)) above.add(input);
  const entries = Object.entries(versions).filter(([stage]) => above.has(stage));
  return Object.fromEntries(
    entries.map(([stage, version]): [string, StageVersion] => {
      const fields = Object.entries(version.fields).filter(([field]) => !NOT_CODE.test(field));
      return [stage, { ...version, inputs: inputsOf(stage), fields: Object.fromEntries(fields) }];
    }),
  );
}

/** The keys of the stored versions that differ from `code`. */
export function outdatedKeys(stored: Record<string, StageVersions>, code: StageVersions): Set<string> {
  return new Set(Object.keys(stored).filter((key) => changesBetween(stored[key]!, code).length > 0));
}

export function pathsDigest({ sources }: IncrementalSink): string {
  return digest(sources.map(({ step }) => step.read.path));
}
