// Decisions only: nothing here opens a socket or asks a real resolver.
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { allowedUrl, blockReason, guardedLookup } from "./guard.ts";

test.each([
  "169.254.169.254",
  "169.254.0.1",
  "fe80::1",
  "fe80::1%eth0",
  "::ffff:169.254.169.254",
  "::ffff:a9fe:a9fe",
  "64:ff9b::a9fe:a9fe",
  "2002:a9fe:a9fe::1",
  "fd00:ec2::254",
  "100.100.100.200",
  "168.63.129.16",
])("%s is never allowed", (address) => {
  expect(blockReason(address, true)).toMatch(/never allowed/);
  expect(blockReason(address, false)).toMatch(/never allowed/);
});

test.each([
  "127.0.0.1",
  "10.1.2.3",
  "172.16.0.1",
  "172.31.255.255",
  "192.168.1.1",
  "100.64.0.1",
  "0.0.0.0",
  "::1",
  "::",
  "fd12::1",
  "::ffff:10.0.0.1",
  "64:ff9b::7f00:1",
])("%s needs allowPrivate", (address) => {
  expect(blockReason(address, false)).toMatch(/with.allowPrivate/);
  expect(blockReason(address, true)).toBeUndefined();
});

test.each([
  "203.0.113.7",
  "172.32.0.1",
  "169.253.0.1",
  "2001:db8::1",
  "::ffff:203.0.113.7",
  "64:ff9b::cb00:7107",
])("%s is allowed", (address) => expect(blockReason(address, false)).toBeUndefined());

test.each([
  "http://2852039166/",
  "http://0xa9.0xfe.1.1/",
  "http://[::ffff:169.254.1.1]/",
  "http://a.example@169.254.1.1/",
])("%s is seen for the address that it spells", (url) =>
  expect(() => allowedUrl(url, true)).toThrow(/link-local/),
);

test.each(["file:///etc/hosts", "/etc/hosts", "ftp://a.example/x", ""])("%j is no URL to download", (url) => {
  expect(() => allowedUrl(url, true)).toThrow(/not an s3:\/\/, https/);
});

test("a redirect's target is judged like any other URL", () => {
  const from = new URL("https://a.example/dir/file?signature=secret");
  expect(allowedUrl("other", false, from).href).toBe("https://a.example/dir/other");
  expect(() => allowedUrl("//169.254.1.1/", true, from)).toThrow(/link-local/);
  expect(() => allowedUrl("s3://bucket/key", true, from)).toThrow("https://a.example/dir/file redirects to");
});

test("a name is refused if any of its addresses is", async () => {
  const lookUp = (...addresses: string[]) =>
    promisify(guardedLookup(async () => addresses.map((address) => ({ address, family: 4 })), false))(
      "a.example",
      { all: true },
    );
  await expect(lookUp("203.0.113.7")).resolves.toEqual([{ address: "203.0.113.7", family: 4 }]);
  await expect(lookUp("203.0.113.7", "10.0.0.1")).rejects.toThrow(
    "a.example resolves to 10.0.0.1, a private address",
  );
});
