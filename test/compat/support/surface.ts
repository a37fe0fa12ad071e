// What a checkout offers. The recorder asks this of the release, and the tests ask it of today's code.
import { execFile, spawn } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { parse } from "yaml";
import { PYTHON, waitFor } from "../../support/jobs.ts";
import { jobFolder } from "./recording.ts";
import type { Schema } from "./schemas.ts";

const run = promisify(execFile);
const read = (...path: string[]) => readFileSync(join(...path), "utf8");
const matches = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map((match) => match.slice(1));

async function headrace(root: string, ...args: string[]): Promise<string> {
  return (await run(process.execPath, [join(root, "bin/headrace.js"), ...args])).stdout;
}

async function exported(root: string): Promise<string[]> {
  const { bin, exports } = JSON.parse(read(root, "package.json")) as Record<string, object>;
  const module = (await import(pathToFileURL(join(root, "runtime/index.ts")).href)) as Record<
    string,
    Function
  >;
  return [
    ...Object.keys(bin!).map((name) => `bin ${name}`),
    ...Object.keys(exports!).map((path) => `entry ${path}`),
    ...Object.entries(module).flatMap(([name, value]) => [
      `${typeof value} ${name}`,
      ...Object.getOwnPropertyNames(value).map((member) => `${name}.${member}`),
      ...Reflect.ownKeys(value.prototype ?? {}).map((member) => `${name}#${String(member)}`),
    ]),
  ].filter((fact) => !/\.(length|name|prototype)$|#constructor$/.test(fact));
}

async function python(root: string): Promise<string[]> {
  // The second is where fe1f167 has the package.
  const path = `${join(root, "python")}:${join(root, "runtime/python")}`;
  const env = { ...process.env, PYTHONPATH: path, PYTHONDONTWRITEBYTECODE: "1" };
  const { stdout } = await run(PYTHON, [join(import.meta.dirname, "python_names.py")], { env });
  return stdout.trim().split("\n");
}

async function commands(root: string): Promise<string[]> {
  const facts = matches(await headrace(root, "--help"), /^ {2}([a-z-]+) {2}/gm).map(async ([name]) => [
    name!,
    ...matches(await headrace(root, name!, "--help"), /^ {2}(?:(-\w), )?(--[\w-]+)( \S)?/gm).flatMap(
      ([short, long, value]) =>
        [short, long].filter(Boolean).map((flag) => `${name} ${flag}${value ? " VALUE" : ""}`),
    ),
  ]);
  return (await Promise.all(facts)).flat();
}

/** The variables that the manual names. The AWS SDK reads some of them itself. */
function variables(root: string): string[] {
  const namesIn = (folder: string, files: RegExp) =>
    readdirSync(join(root, folder), { recursive: true, encoding: "utf8" })
      .filter((path) => files.test(path))
      .flatMap((path) => read(root, folder, path).match(/\b(HEADRACE|AWS|HF|CUDA|XDG)_[A-Z\d_]+/g) ?? []);
  const inSource = new Set(namesIn("runtime", /(?<!\.test)\.(ts|py)$/));
  return namesIn("docs", /\.md$/).flatMap((name) => [
    `${name} is documented`,
    ...(inSource.has(name) ? [`${name} is in the source`] : []),
  ]);
}

/** The name, type and labels of each metric in a scrape. */
export function metricsOf(text: string): string[] {
  return [
    ...matches(text, /^# TYPE (\w+) (\w+)/gm).map(([name, type]) => `${name} is a ${type}`),
    ...matches(text, /^(\w+)\{(.*)\}/gm).flatMap(([name, labels]) =>
      matches(labels!, /(\w+)="/g).map(([label]) => `${name} has the label ${label}`),
    ),
  ];
}

/** The routes and metrics of a job that waits for its consumer. */
async function driver(root: string): Promise<string[]> {
  const token = "a-token-for-this-test";
  const child = spawn(process.execPath, [join(root, "bin/headrace.js"), "run", "serve.yaml", "--port", "0"], {
    cwd: jobFolder(),
    env: { ...process.env, HEADRACE_SERVE_TOKEN: token },
    stdio: ["ignore", "ignore", "pipe"],
  });
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => (log += text));
  try {
    const [url] = await waitFor(() => /http:\/\/127\.0\.0\.1:\d+/.exec(log));
    const scrape = await waitFor(async () => {
      const text = await (await fetch(`${url}/metrics`)).text();
      return /^headrace_stage_finished_tasks_total\{.*\} [1-9]/m.test(text) ? text : undefined;
    });
    const visit = async (path: string, headers = {}) => {
      const { status, headers: given, body } = await fetch(url + path, { headers });
      await body?.cancel();
      const type = status === 200 ? ` ${given.get("content-type")?.split(";")[0]}` : "";
      return `GET ${path}${"authorization" in headers ? " with the token" : ""}: ${status}${type}`;
    };
    const visits = ["/", "/metrics", "/events", "/serve"].map((path) => visit(path));
    visits.push(visit("/serve", { authorization: `Bearer ${token}` }));
    return [...(await Promise.all(visits)), ...metricsOf(scrape)];
  } finally {
    child.kill("SIGKILL");
  }
}

function resource(root: string): string[] {
  const { metadata, spec } = parse(read(root, "crds/headrace.dev_streamingbatchjobs.yaml"));
  return [
    `${metadata.name} is ${spec.scope}`,
    ...Object.entries<string | string[]>(spec.names).flatMap(([key, names]) =>
      [names].flat().map((name) => `${key} ${name}`),
    ),
    ...spec.versions.flatMap(({ name, served }: { name: string; served: boolean }) =>
      served ? `${name} is served` : [],
    ),
  ];
}

function helmDefaults(root: string): string[] {
  const leaves = (value: unknown, path: string): string[] =>
    typeof value === "object" && value !== null && !Array.isArray(value) && Object.keys(value).length > 0
      ? Object.entries(value).flatMap(([key, inner]) => leaves(inner, `${path}.${key}`))
      : path.endsWith("mage") || path.endsWith(".tag")
        ? [path]
        : [`${path} = ${JSON.stringify(value)}`];
  return leaves(parse(read(root, "helm/headrace/values.yaml")), "");
}

/** Statements that must stay true. A later version may add to them. */
export const FACTS = { exported, python, commands, variables, driver, resource, helmDefaults };

export function crd(root: string): Schema {
  const { versions } = parse(read(root, "crds/headrace.dev_streamingbatchjobs.yaml")).spec;
  return versions.find(({ name }: { name: string }) => name === "v1alpha1").schema.openAPIV3Schema;
}

function helmValues(root: string): Schema {
  return JSON.parse(read(root, "helm/headrace/values.schema.json")) as Schema;
}

/** As `headrace builtins NAME` gives them: `  name (type | type, required, default 1)`. */
async function builtins(root: string): Promise<Schema> {
  const properties: Record<string, Schema> = {};
  for (const [name, kind] of matches(await headrace(root, "builtins"), /^([a-z][\w.]*) {2,}(\w+)/gm)) {
    const text = await headrace(root, "builtins", name!);
    const fields = matches(text, /^ {2}([\w.[\]]+) \((.+?)(, required)?(?:, default (.*))?\)$/gm);
    properties[name!] = {
      type: kind,
      required: fields.flatMap(([field, , required]) => (required ? field! : [])),
      properties: Object.fromEntries(
        fields.map(([field, type, , value]) => [field!, { enum: type!.split(" | "), default: value }]),
      ),
    };
  }
  return { properties };
}

/** Schemas that must accept all that they did. */
export const SCHEMAS = { crd, helmValues, builtins };
