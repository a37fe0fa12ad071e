import { isIP } from "node:net";

export interface Visit {
  method: string | undefined;
  path: string;
  /** The `Host` header. */
  host: string | undefined;
  /** The address of ours that the connection came to. */
  localAddress: string | undefined;
}

export interface Refusal {
  status: number;
  message: string;
}

/**
 * Anyone who can reach the port may scrape it. The page shows file names and errors and has no login, so it
 * is served on loopback alone: on a cluster, that takes the right to forward a port.
 */
export function refusalOf({ method, path, host, localAddress }: Visit): Refusal | undefined {
  if (method !== "GET" && method !== "HEAD") return { status: 405, message: "This server is read-only." };
  if (!isLoopback(localAddress)) {
    if (path === "/metrics") return undefined;
    return {
      status: 403,
      message: "The page is served on loopback only. Reach it with kubectl port-forward.",
    };
  }
  // A web site can point its own name at 127.0.0.1, and then read what is served under that name.
  if (!isLocalName(host)) return { status: 403, message: "Unknown host name. Use localhost or 127.0.0.1." };
  return undefined;
}

function isLoopback(address = ""): boolean {
  return address === "::1" || /^(::ffff:)?127\./.test(address);
}

function isLocalName(host = ""): boolean {
  const name = host.replace(/:\d*$/, "").replace(/^\[(.*)\]$/, "$1");
  return name.toLowerCase() === "localhost" || isIP(name) !== 0;
}
