import { KubeConfig } from "@kubernetes/client-node";
import { ApiClient, ApiError, hasCode, kubeConfigConnection } from "../../../operator/api/client.ts";
import { JOB, type JobResource } from "../../../operator/api/resources.ts";
import { JobError, messageOf } from "../../support/errors.ts";
import { suggestion } from "../../support/suggest.ts";
import { usageError } from "../options.ts";

export const CLUSTER_OPTIONS = {
  namespace: { type: "string", short: "n", value: "NAME", help: "The namespace (default: the context's)" },
  context: { type: "string", value: "NAME", help: "The kubeconfig's context (default: the current one)" },
  json: { type: "boolean", help: "Print the status as JSON on standard output" },
} as const;

export interface Session {
  api: ApiClient;
  server: string;
  /** The context's own. */
  namespace: string;
}

/** The cluster that kubectl would use. */
export function openSession(context: string | undefined): Session {
  const config = new KubeConfig();
  try {
    config.loadFromDefault();
  } catch (error) {
    // A YAML error goes on to quote the file, which holds credentials.
    throw new JobError("NoCluster", `The kubeconfig cannot be read: ${messageOf(error).split("\n")[0]}`);
  }
  if (context !== undefined) {
    const known = config.getContexts().map(({ name }) => name);
    if (!known.includes(context))
      throw usageError(`There is no context "${context}". ${suggestion(context, known)}`);
    config.setCurrentContext(context);
  }
  // With no kubeconfig, the library makes one up for whatever listens on a local port.
  if (!config.getCurrentCluster() || config.getCurrentContext() === "loaded-context") {
    throw new JobError(
      "NoCluster",
      "No cluster is chosen. Set KUBECONFIG, or run kubectl config use-context.",
    );
  }
  const connection = kubeConfigConnection(config);
  const namespace = config.getContextObject(config.getCurrentContext())?.namespace ?? "default";
  return { api: new ApiClient(connection), server: connection.server, namespace };
}

export function findJob(session: Session, name: string, namespace = session.namespace): Promise<JobResource> {
  return session.api.get<JobResource>({ ...JOB, metadata: { name, namespace } }).catch((error: unknown) => {
    if (!hasCode(error, 404) || !error.message.includes('"')) throw clusterError(error, session);
    const message = `There is no job "${name}" in the namespace ${namespace}. List them: kubectl get sbj -A`;
    throw new JobError("JobNotFound", message);
  });
}

export function clusterError(error: unknown, { server }: Session): JobError {
  if (error instanceof JobError) return error;
  if (!(error instanceof ApiError)) {
    return new JobError(
      "ClusterUnreachable",
      `The cluster at ${server} cannot be reached: ${messageOf(error)}`,
    );
  }
  // A missing object gets a message that names it, and a missing kind does not.
  if (error.code === 404 && !error.message.includes('"')) {
    return new JobError("NotInstalled", `The cluster at ${server} has no Headrace. Install its Helm chart.`);
  }
  return new JobError("ClusterRefused", `The cluster refused: ${error.message}`);
}
