import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { tempDir } from "../../../test/support/jobs.ts";
import { validateJob } from "../validate/validate.ts";
import { MAX_MANIFEST_BYTES, readManifest } from "./manifest.ts";

async function loadManifest(file: string, sets?: string[]) {
  const manifest = await readManifest(file, sets);
  const { job, errors } = validateJob(manifest.source);
  if (!job) throw manifest.toError(errors);
  return { ...manifest, job };
}

const HEAD = "apiVersion: headrace.dev/v1alpha1\nkind: StreamingBatchJob\nmetadata: { name: test }\n";
const CLEAN = `${HEAD}spec:
  stages:
    - name: in
      read: { format: jsonl, path: data }
    - name: a
      map: { module: f.ts }
      resources: { cpu: 2 }
    - name: b
      map: { module: f.ts }
      resources: { cpu: 2 }
    - name: out
      write: { format: jsonl, path: out }
`;
const ANCHORED = CLEAN.replace("- name: a", "- &first\n      name: a").replace(
  /- name: b\n.*\n.*\n/,
  "- { <<: *first, name: b }\n",
);
const CONFIG_MAP =
  "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: code }\ndata: { f.ts: text, ../g.ts: text }\n";

function load(content: string | Uint8Array, ...sets: string[]) {
  return loadManifest(join(tempDir({ "job.yaml": content }), "job.yaml"), sets);
}

test.each<[string, string | Uint8Array]>([
  ["JSON", JSON.stringify(parse(CLEAN))],
  ["JSON indented with tabs", JSON.stringify(parse(CLEAN), null, "\t")],
  ["a byte-order mark and CRLF", `\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`],
  ["bare carriage returns", CLEAN.replaceAll("\n", "\r")],
  ["UTF-16LE", Buffer.from(`\uFEFF${CLEAN}`, "utf16le")],
  ["UTF-16BE", Buffer.from(`\uFEFF${CLEAN}`, "utf16le").swap16()],
  ["anchors and merges", ANCHORED],
  ["other documents, some empty", `---\n# nothing\n---\n${CONFIG_MAP}---\n${CLEAN}---\n`],
  ["a List", JSON.stringify({ kind: "List", items: [parse(CLEAN)] })],
])("%s gives the same job", async (_, content) => {
  expect((await load(content)).job).toEqual((await load(CLEAN)).job);
});

test("ConfigMaps in the file are kept, without keys that could leave a folder", async () => {
  expect((await load(`${CLEAN}---\n${CONFIG_MAP}`)).configMaps).toEqual({ code: { "f.ts": "text" } });
});

describe("a refusal names the place", () => {
  const laughs = Array.from(
    { length: 12 },
    (_, i) => `l${i + 1}: &l${i + 1} [${Array(9).fill(`*l${i}`).join()}]`,
  );
  test.each<[string, string | Uint8Array, RegExp]>([
    ["a field", CLEAN.replace("cpu: 2", "cpus: 2"), /job.yaml:10:20: spec.stages\[a\].resources.cpus is not/],
    ["a field, with CRLF", CLEAN.replace("cpu: 2", "cpus: 2").replaceAll("\n", "\r\n"), /:10:20: /],
    ["a later document", `${CONFIG_MAP}---\n${CLEAN.replace("cpu: 2", "cpus: 2")}`, /:15:20: /],
    ["a merged field", ANCHORED.replace("cpu: 2", "cpus: 2"), /:11:20: spec.stages\[b\]/],
    ["a missing field, at its parent", CLEAN.replace(", path: out", ""), /:15:7: .*write.path is missing/],
    ["a misspelt kind", `${CONFIG_MAP}---\n${CLEAN.replace("BatchJob", "Job")}`, /:7:1: kind cannot be/],
    ["a tab", CLEAN.replace("  stages", "\tstages"), /:5:1: .*Indent with spaces/],
    ["a no-break space", CLEAN.replace("kind: ", "kind:\u00A0"), /:2:6: This is a no-break space/],
    ["a key given twice", `${CLEAN}spec: {}\n`, /:16:1: .*Remove one of the two/],
    ["a bare glob", CLEAN.replace("path: data", "path: *.jsonl"), /:7:36: .*Put a glob in quotes/],
    [
      "an integer that would lose digits",
      CLEAN.replace("cpu: 2", "cpu: 9007199254740993"),
      /:10:25: .*digits/,
    ],
    ["an unknown tag", CLEAN.replace("path: data", "path: !env DATA"), /:7:36: .*!env/],
    ["two jobs", `${CLEAN}---\n${CLEAN}`, /holds 2 jobs, at lines 1, 17/],
    ["an empty file", "# nothing\n", /holds no job/],
    ["Latin-1", Buffer.from(`${CLEAN}# café`, "latin1"), /Save it as UTF-8/],
    ["a file past the limit", `${CLEAN}#${" ".repeat(MAX_MANIFEST_BYTES)}`, /larger than 2 MiB/],
    ["nesting past the limit", `${CLEAN}status: ${"[".repeat(70)}${"]".repeat(70)}`, /nested more than 64/],
    ["nesting far past the limit", `${CLEAN}status: ${"[".repeat(100_000)}`, /nested more than 64/],
    ["aliases that multiply", `${CLEAN}l0: &l0 x\n${laughs.join("\n")}`, /alias|1,000,000 values/],
    [
      "a flood of unknown fields",
      CLEAN + Array.from({ length: 30_000 }, (_, i) => `x${i}: 1\n`).join(""),
      /950 more/,
    ],
    ["an alias inside its anchor", `${CLEAN}status: &s { <<: *s }`, /:16:18: .*its own anchor/],
    [
      "a template that was not filled in",
      CLEAN.replace("path: data", "path: {{ input }}"),
      /:7:37: .*template/,
    ],
    [
      "a tag for what JSON cannot hold",
      CLEAN.replace("path: data", "path: !!binary aGk="),
      /:7:36: .*binary/,
    ],
  ])("%s", async (_, content, message) => {
    await expect(load(content)).rejects.toMatchObject({
      reason: "InvalidSpec",
      message: expect.stringMatching(message),
    });
  });

  test("a file that is missing, or a folder", async () => {
    await expect(loadManifest(join(tempDir(), "none.yaml"))).rejects.toThrow(/none.yaml does not exist/);
    await expect(loadManifest(tempDir())).rejects.toThrow(/is a folder/);
  });
});

describe("--set", () => {
  test.each<[string, object]>([
    ["stages.in.read.path=./a=b", { read: { path: "./a=b" } }],
    ["spec.stages[in].read.path=*.jsonl", { read: { path: "*.jsonl" } }],
    ["stages.0.read.path={a,b}/*.jsonl", { read: { path: "{a,b}/*.jsonl" } }],
    ["stages.in.read.path=2024", { read: { path: "2024" } }],
    ["stages.in.read.path=[a, b]", { read: { path: ["a", "b"] } }],
    ["stages.in.read.splits=4", { read: { splits: 4 } }],
    ["stages.in.fuse=false", { fuse: false }],
    ["stages.in.resources.custom.example\\.com/x=0.5", { resources: { custom: { "example.com/x": 0.5 } } }],
  ])("%s", async (set, stage) => {
    expect((await load(CLEAN, set)).job.spec.stages[0]).toMatchObject(stage);
  });

  test("makes what is missing, removes with null, and leaves text as it is", async () => {
    const sets = [
      "env.PORT.value=80",
      "metadata.name=other",
      "stages.a.resources=null",
      "stages.a.map.with.id=007",
    ];
    const { job } = await load(CLEAN, ...sets);
    expect(job).toMatchObject({
      metadata: { name: "other" },
      spec: { env: [{ name: "PORT", value: "80" }] },
    });
    expect(job.spec.stages[1]).toEqual({ name: "a", map: { module: "f.ts", with: { id: "007" } } });
  });

  test("changes one use of an anchor", async () => {
    const { job } = await load(ANCHORED, "stages.b.resources.cpu=1");
    expect(job.spec.stages.map((stage) => stage.resources?.cpu)).toEqual([undefined, 2, 1, undefined]);
  });

  test.each([
    ["stages.inn.read.path=x", /finds no "inn" in stages. Did you mean "in"/],
    ["stages.in.read.pth=x", /read.pth \(from --set\) is not a known field/],
    ["schedulng.policy=staged", /schedulng \(from --set\) is not a known field/],
    ["stages.in.name.x=1", /goes below "name"/],
    ["stages.in", /must be PATH=VALUE/],
    ["__proto__.x=1", /not a field/],
  ])("%s is refused", async (set, message) => {
    await expect(load(CLEAN, set)).rejects.toThrow(message);
  });
});
