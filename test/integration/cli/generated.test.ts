import { expect, test } from "vitest";
import { parse } from "yaml";
import { KIND } from "../../../runtime/spec/schema/job.ts";
import { validateJob } from "../../../runtime/spec/validate/validate.ts";
import { crdYaml } from "../../../scripts/generate/crd.ts";
import { currentText, generatedFiles } from "../../../scripts/generate/files.ts";

interface Schema {
  type?: string;
  description?: string;
  properties?: Record<string, Schema>;
  items?: Schema;
  additionalProperties?: Schema;
  "x-kubernetes-preserve-unknown-fields"?: boolean;
}

const crd = parse(crdYaml());
const { spec, status } = crd.spec.versions[0].schema.openAPIV3Schema.properties;

function nodesOf(schema: Schema, path: string): [string, Schema][] {
  const inner = schema.items ?? schema.additionalProperties;
  const fields = Object.entries(schema.properties ?? {}).flatMap(([name, field]) =>
    nodesOf(field, `${path}.${name}`),
  );
  return [[path, schema], ...fields, ...(inner ? nodesOf(inner, `${path}[]`) : [])];
}

const nodes = [...nodesOf(spec, "spec"), ...nodesOf(status, "status")];

test.each(Object.entries(await generatedFiles()))(
  "%s is current; if not, run make generate",
  (path, text) => {
    expect(currentText(path)).toBe(text);
  },
);

test("kubectl explain has words for every field", () => {
  expect(nodes.length).toBeGreaterThan(150);
  expect(nodes.filter(([path, { description }]) => !path.endsWith("[]") && !description)).toEqual([]);
});

test("the CRD is structural, and keeps what Headrace passes on unread", () => {
  const isOpen = (schema: Schema) => schema["x-kubernetes-preserve-unknown-fields"] === true;
  const holdsNothing = ({ type, properties, additionalProperties }: Schema) =>
    type === undefined || (type === "object" && !properties && !additionalProperties);
  // Kubernetes wants no type beside this mark.
  const typed = nodes.filter(([, schema]) => !schema["x-kubernetes-int-or-string"]);
  expect(typed.filter(([, schema]) => holdsNothing(schema) !== isOpen(schema))).toEqual([]);
  expect(JSON.stringify(crd)).not.toMatch(
    /"(anyOf|oneOf|\$ref|const|propertyNames)":|"additionalProperties":false/,
  );
});

test("the CRD fits the annotation that a client-side apply keeps it in", () => {
  expect(JSON.stringify(crd).length).toBeLessThan(256 * 1024);
});

test("the manual's example is a valid job", () => {
  const example = parse(/```yaml\n([^]*?)```/.exec(currentText("docs/reference/manifest.md"))![1]!);
  expect(validateJob(example)).toMatchObject({ job: { kind: KIND }, errors: [] });
});
