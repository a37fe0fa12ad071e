import { readFile } from "node:fs/promises";
import type { RequestOptions } from "node:https";
import { isIPv6 } from "node:net";
import type { KubeConfig } from "@kubernetes/client-node";

export const SERVICE_ACCOUNT_DIR = "/var/run/secrets/kubernetes.io/serviceaccount";

/** Where the API server is, and who we are to it. Credentials expire, so they are asked for each time. */
export interface Connection {
  server: string;
  credentials(): Promise<RequestOptions>;
}

export function kubeConfigConnection(config: KubeConfig): Connection {
  const { server, proxyUrl } = config.getCurrentCluster() ?? {};
  if (!server) throw new Error("The kubeconfig has no current cluster. Run `kubectl config use-context`.");
  return {
    server,
    async credentials() {
      const options: RequestOptions = {};
      await config.applyToHTTPSOptions(options);
      // The library makes an agent for each request, which costs both ends a TLS handshake.
      return proxyUrl ? options : { ...options, agent: undefined };
    },
  };
}

/** For a driver, which would pay most of a second and 80 MB to load the client library. */
export function serviceAccountConnection(): Connection {
  const { KUBERNETES_SERVICE_HOST: host = "", KUBERNETES_SERVICE_PORT: port } = process.env;
  const read = (name: string) => readFile(`${SERVICE_ACCOUNT_DIR}/${name}`, "utf8");
  return {
    server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
    async credentials() {
      const [ca, token] = await Promise.all([read("ca.crt"), read("token")]);
      return { ca, headers: { authorization: `Bearer ${token.trim()}` } };
    },
  };
}
