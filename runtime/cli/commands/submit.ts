import { randomUUID } from "node:crypto";
import { relative, resolve } from "node:path";
import { hasCode } from "../../../operator/api/client.ts";
import type { JobResource, KubeObject } from "../../../operator/api/resources.ts";
import { OWN_BUNDLE_ANNOTATION } from "../../../operator/pod-contract.ts";
import { pack } from "../../../operator/pods/code-bundle.ts";
import { scanCode } from "../../plan/code/scan.ts";
import { OPERATIONS } from "../../spec/schema/stage.ts";
import { isMapping, valueAt, withFields } from "../../spec/validate/errors.ts";
import { isRemote, storageFor } from "../../storage/registry.ts";
import { joinUrl } from "../../storage/url.ts";
import { InvalidJobError } from "../../support/errors.ts";
import { count } from "../../support/units.ts";
import { followJob, printJob } from "../cluster/follow.ts";
import { collectCode, type LocalCode } from "../cluster/local-code.ts";
import { CLUSTER_OPTIONS, clusterError, openSession, type Session } from "../cluster/session.ts";
import { type CheckedManifest, checkManifest, SET_OPTION } from "../job-input.ts";
import { EXIT, parseCommand, usageError } from "../options.ts";

const COMMAND = {
  name: "submit",
  operands: ["JOB.yaml"],
  about: "Creates a job on a cluster, with its local modules, and follows it. Ctrl-C leaves it running.",
  options: {
    ...SET_OPTION,
    include: {
      type: "string",
      multiple: true,
      value: "PATH",
      help: "Send this file or folder with the modules. Repeatable",
    },
    detach: { type: "boolean", short: "d", help: "Return once the job is created" },
    ...CLUSTER_OPTIONS,
  },
} as const;

const COMPANION_KINDS = ["ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim"];

export async function main(args: string[]): Promise<number> {
  const { values, operands } = parseCommand(COMMAND, args);
  const manifest = await checkManifest(operands[0]!, values.set, "never");
  const code = localCode(manifest, values.include ?? []);
  const companions = companionsOf(manifest);
  const session = openSession(values.context);
  const namespace = values.namespace ?? manifest.job.metadata.namespace ?? session.namespace;
  const job = await create(session, manifest, namespace, code, companions).catch((error: unknown) => {
    throw creationError(error, session, manifest.job.metadata.name, namespace);
  });
  const sent = code ? `, with ${count(code.paths.length, "file")}` : "";
  process.stderr.write(`Created ${job.metadata.name} in the namespace ${namespace}${sent}.\n`);
  if (!values.detach) return followJob(session, job, values.json);
  return values.json ? printJob(job, true) : EXIT.done;
}

/** Nothing is sent when the manifest says where the code is, or when an image may hold what is not here. */
function localCode(manifest: CheckedManifest, included: string[]): LocalCode | undefined {
  const { spec } = manifest.job;
  const { dir } = manifest;
  if (spec.code && included.length > 0) throw usageError("--include is for a manifest without spec.code.");
  if (spec.code) return undefined;
  const { code, findings } = scanCode(spec, dir);
  if (findings.length > 0) {
    if (Object.keys(code).length === 0 && spec.executors?.some((pool) => pool.image)) return undefined;
    throw manifest.toError(withFields(manifest.source, findings), findings[0]!.reason);
  }
  const local = collectCode(spec, dir, included);
  return local.paths.length > 0 ? local : undefined;
}

function companionsOf({ others, file }: CheckedManifest): KubeObject[] {
  return others.filter(isMapping).map(({ kind, metadata, ...rest }) => {
    if (typeof kind === "string" && COMPANION_KINDS.includes(kind) && isMapping(metadata)) {
      return { apiVersion: "v1", ...rest, kind, metadata };
    }
    throw new InvalidJobError(
      "InvalidSpec",
      `${file} also holds a document of kind ${JSON.stringify(kind)}. Beside a job, submit applies only ` +
        `${COMPANION_KINDS.join(", ")}. Apply the rest with kubectl.`,
    );
  });
}

async function create(
  { api }: Session,
  manifest: CheckedManifest,
  namespace: string,
  code: LocalCode | undefined,
  companions: KubeObject[],
): Promise<JobResource> {
  const job = resourceOf(manifest, namespace);
  if (code) moveModules(job, manifest.dir, code.root);
  // Asked first, so that a refused job changes nothing.
  await api.create(job, { dryRun: true });
  for (const object of companions) {
    await api.apply({ ...object, metadata: { ...object.metadata, namespace } }, "headrace-submit");
  }
  if (code?.inline) job.spec.code = { files: code.inline };
  else if (code) {
    const url = await upload(code, job);
    job.spec.code = { url };
    job.metadata.annotations = { ...job.metadata.annotations, [OWN_BUNDLE_ANNOTATION]: url };
  }
  return api.create(job);
}

/** Without what the API server had added, if the manifest was saved from a cluster. */
function resourceOf({ source }: CheckedManifest, namespace: string): JobResource {
  const { apiVersion, kind, metadata, spec } = structuredClone(source) as JobResource;
  const { name, labels, annotations } = metadata;
  return { apiVersion, kind, metadata: { name, namespace, labels, annotations, uid: "" }, spec };
}

/** Modules resolve against the bundle's root, which lies above the manifest if they import from there. */
function moveModules({ spec }: JobResource, dir: string, root: string): void {
  for (const operation of spec.stages.flatMap((stage) => OPERATIONS.map((name) => valueAt(stage, [name])))) {
    if (isMapping(operation) && typeof operation.module === "string") {
      operation.module = relative(root, resolve(dir, operation.module));
    }
  }
}

async function upload({ root, paths }: LocalCode, { metadata, spec }: JobResource): Promise<string> {
  const folder = spec.storage?.url;
  if (folder === undefined || !isRemote(folder)) {
    throw new InvalidJobError(
      "NoStorage",
      "The job's files are too large, or not text, so they must travel through a bucket. Set spec.storage.url " +
        "to an s3:// URL that this machine's AWS credentials can write to.",
    );
  }
  const url = joinUrl(folder, metadata.namespace, `${randomUUID()}.tar.gz`);
  await storageFor(url).write(url, await pack(root, paths));
  return url;
}

function creationError(error: unknown, session: Session, name: string, namespace: string): Error {
  if (hasCode(error, 400, 422)) return new InvalidJobError("InvalidSpec", error.message);
  if (!hasCode(error, 409)) return clusterError(error, session);
  return new InvalidJobError(
    "JobExists",
    `The namespace ${namespace} already has a job ${name}. To follow it: headrace status ${name} -n ${namespace} --follow\n` +
      `To run it anew: kubectl delete sbj ${name} -n ${namespace}`,
  );
}
