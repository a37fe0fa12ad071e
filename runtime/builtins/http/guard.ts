import type { LookupAddress } from "node:dns";
import { BlockList, isIP, type LookupFunction } from "node:net";
import { JobError } from "../../support/errors.ts";

function ranges(...networks: string[]): BlockList {
  const list = new BlockList();
  for (const network of networks) {
    const [address = "", length] = network.split("/");
    const bits = Number(length);
    if (isIP(address) === 6) {
      list.addSubnet(address, bits, "ipv6");
      continue;
    }
    list.addSubnet(address, bits, "ipv4");
    // BlockList matches the mapped form by itself. These reach IPv4 too: NAT64, 6to4 and the old compatible form.
    const hex = Buffer.from(address.split(".").map(Number)).toString("hex");
    list.addSubnet(`64:ff9b::${address}`, 96 + bits, "ipv6");
    list.addSubnet(`2002:${hex.slice(0, 4)}:${hex.slice(4)}::`, 16 + bits, "ipv6");
    list.addSubnet(`::${address}`, 96 + bits, "ipv6");
  }
  return list;
}

const LINK_LOCAL = ranges("169.254.0.0/16", "fe80::/10");
/** Those outside the link-local ranges: Alibaba's, Azure's, Oracle's, and the IPv6 ones of AWS and Google. */
const METADATA = ranges(
  "100.100.100.200/32",
  "168.63.129.16/32",
  "192.0.0.192/32",
  "fd00:ec2::/32",
  "fd20:ce::254/128",
);
const PRIVATE = ranges(
  "0.0.0.0/8",
  "10.0.0.0/8",
  "100.64.0.0/10",
  "127.0.0.0/8",
  "172.16.0.0/12",
  "192.0.0.0/24",
  "192.168.0.0/16",
  "198.18.0.0/15",
  "224.0.0.0/3",
  "64:ff9b:1::/48",
  "fc00::/7",
  "fec0::/10",
  "ff00::/8",
);

/** Why `download` must not connect to an IP address, or undefined if it may. */
export function blockReason(address: string, allowPrivate: boolean): string | undefined {
  const [bare = ""] = address.split("%");
  const family = isIP(bare) === 6 ? "ipv6" : "ipv4";
  if (LINK_LOCAL.check(bare, family)) return "a link-local address, which is never allowed";
  if (METADATA.check(bare, family)) return "a cloud metadata service, which is never allowed";
  if (allowPrivate || !PRIVATE.check(bare, family)) return undefined;
  return "a private address. Set with.allowPrivate to allow it";
}

/** Parses a row's URL or a redirect's target, and refuses it if its scheme or its literal address is not allowed. */
export function allowedUrl(text: string, allowPrivate: boolean, redirectedFrom?: URL): URL {
  const url = URL.canParse(text, redirectedFrom?.href) ? new URL(text, redirectedFrom) : undefined;
  if (url?.protocol !== "https:" && url?.protocol !== "http:") {
    const problem = redirectedFrom
      ? `${displayUrl(redirectedFrom)} redirects to something other than an https:// or http:// URL.`
      : "This is not an s3://, https:// or http:// URL.";
    throw new JobError("DownloadRefused", problem);
  }
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const refusal = isIP(host) ? blockReason(host, allowPrivate) : undefined;
  if (refusal) throw new JobError("DownloadRefused", `${host} is ${refusal}.`);
  return url;
}

/**
 * Checks the same addresses that the socket is about to use, so a name cannot give one answer
 * to the check and another to the connection.
 */
export function guardedLookup(
  resolve: (hostname: string) => Promise<LookupAddress[]>,
  allowPrivate: boolean,
): LookupFunction {
  const check = async (hostname: string) => {
    const found = await resolve(hostname);
    for (const { address } of found) {
      const refusal = blockReason(address, allowPrivate);
      if (refusal) throw new JobError("DownloadRefused", `${hostname} resolves to ${address}, ${refusal}.`);
    }
    return found;
  };
  return (hostname, options, done) => {
    check(hostname).then(
      (found) => (options.all ? done(null, found) : done(null, found[0]!.address, found[0]!.family)),
      (error: Error) => done(error, []),
    );
  };
}

/** Without credentials or the query, which is where signed URLs keep their secret. */
export function displayUrl(url: URL): string {
  return url.origin + url.pathname;
}
