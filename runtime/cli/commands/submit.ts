import { randomUUID } from "node:crypto";
import { relative, resolve } from "node:path";
import { hasCode, ignoring } from "../../../operator/api/client.ts";
import type { JobResource, KubeObject } from "../../../operator/api/resources.ts";
import { PINNED_ANNOTATION } from "../../../operator/objects/pinned.ts";
import { retryAnnotation, type RetryOptions } from "../../../operator/objects/restart.ts";
import { OWN_BUNDLE_ANNOTATION } from "../../../operator/pod-contract.ts";
import { pack } from "../../../operator/pods/code-bundle.ts";
import { scanCode } from "../../plan/code/scan.ts";
import { OPERATIONS } from "../../spec/schema/stage.ts";
import { isMapping, valueAt, withFields } from "../../spec/validate/errors.ts";
import { isRemote, storageFor } from "../../storage/registry.ts";
import { isInside, joinUrl } from "../../storage/url.ts";
import { InvalidJobError, messageOf } from "../../support/errors.ts";
import { count } from "../../support/units.ts";
import { followJob, printJob } from "../cluster/follow.ts";
import { collectCode, type LocalCode } from "../cluster/local-code.ts";
import { replaceJob, retryNotice } from "../cluster/retry.ts";
import { CLUSTER_OPTIONS, clusterError, openSession, type Session } from "../cluster/session.ts";
import {
  type CheckedManifest,
  checkManifest,
  ON_CHANGE_OPTION,
  onChangeOption,
  SET_OPTION,
} from "../job-input.ts";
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
    retry: {
      type: "boolean",
      help: "If the job exists, give it this manifest and code, and retry it",
    },
    ...ON_CHANGE_OPTION,
    detach: { type: "boolean", short: "d", help: "Return once the job is created" },
    ...CLUSTER_OPTIONS,
  },
} as const;

const COMPANION_KINDS = ["ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim"];
const BUNDLE_NAME = /\/[-0-9a-f]{36}\.tar\.gz$/;

export async function main(args: string[]): Promise<number> {
  const { values, operands } = parseCommand(COMMAND, args);
  const manifest = await checkManifest(operands[0]!, values.set, "never");
  const code = localCode(manifest, values.include ?? []);
  const companions = companionsOf(manifest);
  const options = { onChange: onChangeOption(values) };
  const session = openSession(values.context);
  const namespace = values.namespace ?? manifest.job.metadata.namespace ?? session.namespace;
  const wanted = resourceOf(manifest, namespace);
  if (values.retry && !wanted.metadata.name)
    throw usageError(
      "--retry needs the job's name, and the manifest has generateName. Add --set metadata.name=NAME.",
    );
  if (code) moveModules(wanted, manifest.dir, code.root);
  const explain = (error: unknown): never => {
    throw creationError(error, session, wanted.metadata.name, namespace);
  };
  const existing = values.retry
    ? await session.api.get<JobResource>(wanted).catch(ignoring(404)).catch(explain)
    : undefined;
  const job = await send(session, { job: wanted, code, companions, options, existing }).catch(explain);
  const sent = code ? `, with ${count(code.paths.length, "file")}` : "";
  const done = existing ? retryNotice(job) : `Created ${job.metadata.name} in the namespace ${namespace}`;
  process.stderr.write(`${done}${sent}.\n`);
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

interface Submission {
  job: JobResource;
  code: LocalCode | undefined;
  companions: KubeObject[];
  options: RetryOptions;
  /** The job of that name, if it is to be replaced. */
  existing: JobResource | undefined;
}

async function send(
  session: Session,
  { job, code, companions, options, existing }: Submission,
): Promise<JobResource> {
  const { api } = session;
  const { namespace } = job.metadata;
  const annotate = (more: object) => (job.metadata.annotations = { ...job.metadata.annotations, ...more });
  const write = (how = {}) => (existing ? replaceJob(session, job, options, how) : api.create(job, how));
  if (options.onChange) annotate(retryAnnotation(job, options));
  // Asked first, so that a refused job changes nothing.
  await write({ dryRun: true });
  for (const object of companions) {
    await api.apply({ ...object, metadata: { ...object.metadata, namespace } }, "headrace-submit");
  }
  if (code?.inline) job.spec.code = { files: code.inline };
  else if (code) {
    const url = await upload(code, job);
    job.spec.code = { url };
    annotate({ [OWN_BUNDLE_ANNOTATION]: url });
  }
  const sent = await write();
  if (existing) await removeBundle(existing, sent);
  return sent;
}

/** The bundle that an earlier `submit` uploaded for the job, now that nothing names it. */
async function removeBundle({ metadata, spec }: JobResource, replacement: JobResource): Promise<void> {
  const url = metadata.annotations?.[OWN_BUNDLE_ANNOTATION];
  if (url === undefined || url !== spec.code?.url || url === replacement.spec.code?.url) return;
  // Others may have edited the job, and this machine's credentials are for the user's own files.
  const folder = replacement.spec.storage?.url;
  if (!folder || !isRemote(folder) || !isInside(joinUrl(folder, metadata.namespace), url)) return;
  if (!BUNDLE_NAME.test(url)) return;
  await storageFor(url)
    .remove([url])
    .catch((error: unknown) =>
      process.stderr.write(`The job's earlier code is left behind: ${messageOf(error)}\n`),
    );
}

/** Without what the API server and Headrace had added, if the manifest was saved from a cluster. */
function resourceOf({ source }: CheckedManifest, namespace: string): JobResource {
  const { apiVersion, kind, metadata, spec } = structuredClone(source) as JobResource;
  const { name, generateName, labels, annotations } = metadata;
  delete annotations?.[PINNED_ANNOTATION];
  return {
    apiVersion,
    kind,
    metadata: { name, generateName, namespace, labels, annotations, uid: "" },
    spec,
  };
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
      "To give it this manifest and code, and resume it or run it again: add --retry\n" +
      `To discard it and its progress: kubectl delete sbj ${name} -n ${namespace}`,
  );
}
