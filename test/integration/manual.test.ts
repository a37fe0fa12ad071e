// The pages whose commands need an install are run by test/services/install.test.ts.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import semver from "semver";
import { describe, expect, test } from "vitest";
import { ROOT, runCli, tempDir } from "../support/jobs.ts";
import { brokenLinks, codeBlocks, markdownFiles } from "../support/manual.ts";

const read = (path: string) => readFileSync(join(ROOT, path), "utf8");
const pages = markdownFiles(ROOT, [
  "*.md",
  "{bench,docs,examples,helm,operator,python,runtime,test}/**/*.md",
]);

test("every relative link leads to a file, and to a heading if it names one", () => {
  expect(pages).toContain("docs/guides/gpu.md");
  expect(pages.flatMap((page) => brokenLinks(ROOT, page))).toEqual([]);
});

test("the check of links finds a missing file, image and heading", () => {
  const root = tempDir({
    "a/one.md":
      "# One\n\n[ok](#one) [ok](../two.md#--set) [x](#two) [x](two.md)\n\n| ![x](gone.png) |\n| - |\n",
    "two.md": "## `--set`\n",
  });
  const targets = brokenLinks(root, "a/one.md").map(({ target }) => target);
  expect(targets).toEqual(["a/one.md#two", "a/two.md", "a/gone.png"]);
});

test("the manual's index links to every page", () => {
  const others = markdownFiles(join(ROOT, "docs"), ["**/*.md"]).filter((page) => page !== "README.md");
  expect(others.filter((page) => !read("docs/README.md").includes(`(${page})`))).toEqual([]);
});

test("every whole manifest is valid", async () => {
  const manifests = Object.fromEntries(
    pages.flatMap((page) =>
      codeBlocks(page)
        .filter(({ lang, text }) => lang === "yaml" && /^kind: StreamingBatchJob$/m.test(text))
        .map(({ text }, at) => [`${page}.${at}.yaml`, text]),
    ),
  );
  const names = Object.keys(manifests);
  expect(names).toContain("README.md.0.yaml");
  const { code, stderr } = await runCli(["validate", "--skip-code", ...names], { cwd: tempDir(manifests) });
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
});

describe("the supported versions of Node", () => {
  const supported: string = JSON.parse(read("package.json")).engines.node;

  test.each(["README.md", "docs/tutorial.md"])("include each that %s names", (page) => {
    const named = read(page).match(/(?<=Node\s)\d+(\.\d+)?/g) ?? [];
    expect(named).not.toEqual([]);
    expect(named.filter((version) => !semver.subset(version, supported))).toEqual([]);
  });

  test("suit every locked package, so that npm prints no engine warning", () => {
    const packages: Record<string, { optional?: boolean; engines?: { node?: string } }> = JSON.parse(
      read("package-lock.json"),
    ).packages;
    // npm does not warn about an optional package. It leaves it out.
    const unsuited = Object.entries(packages).filter(
      ([, { optional, engines }]) => !optional && !semver.subset(supported, engines?.node ?? "*"),
    );
    expect(unsuited.map(([path, { engines }]) => `${path} needs ${engines?.node}`)).toEqual([]);
  });
});
