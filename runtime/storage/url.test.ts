import { expect, test } from "vitest";
import { storageFor } from "./registry.ts";
import { isInside, joinUrl, parseS3Url, relativeUrl, resolveUrl } from "./url.ts";

test("a key is taken as written", () => {
  expect(parseS3Url("s3://b/a b+%20?#/c")).toEqual({ bucket: "b", key: "a b+%20?#/c" });
  expect(parseS3Url("s3://b")).toEqual({ bucket: "b", key: "" });
});

test("a bad URL is refused without repeating what may be a password", () => {
  expect(() => parseS3Url("s3://me:hunter2@b/a")).toThrow(/^(?!.*hunter2).*s3:\/\/bucket\/key/);
  expect(() => storageFor("gs://me:hunter2@b/a")).toThrow(/^(?!.*hunter2).*not gs:\/\//);
});

test("joins, resolves and compares by whole folders", () => {
  expect(joinUrl("s3://b/a/", "/c", "", "d")).toBe("s3://b/a/c/d");
  expect(["../c", "s3://b/a", "file:///a%20b"].map((url) => resolveUrl("/a/b", url))).toEqual([
    "/a/c",
    "s3://b/a",
    "/a b",
  ]);
  expect(["/a/b", "/a/b/c", "/a/bc", "/a/b/../c"].map((url) => isInside("/a/b/", url))).toEqual([
    true,
    true,
    false,
    false,
  ]);
  expect(relativeUrl("s3://b/a", "s3://b/a/c/d")).toBe("c/d");
});
