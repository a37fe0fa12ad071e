import { expect, test } from "vitest";
import { ROOT } from "../support/jobs.ts";
import { recorded } from "./support/recording.ts";
import { narrowings, type Schema } from "./support/schemas.ts";
import { FACTS, SCHEMAS } from "./support/surface.ts";
import { compileProgram } from "./support/types.ts";

const facts = recorded<Record<keyof typeof FACTS, string[]>>("facts");
const schemas = recorded<Record<keyof typeof SCHEMAS, Schema>>("schemas");
const keysOf = <T extends object>(object: T) => Object.keys(object) as (keyof T & string)[];

test.each(keysOf(facts))("all that the release offered is still there: %s", async (name) => {
  const today = new Set(await FACTS[name](ROOT));
  expect(facts[name].filter((fact) => !today.has(fact))).toEqual([]);
});

test.each(keysOf(schemas))("all that the release accepted is still accepted: %s", async (name) => {
  expect(narrowings(schemas[name], await SCHEMAS[name](ROOT), name)).toEqual([]);
});

test("a program that was written against the release's types still compiles", () => {
  expect(compileProgram(ROOT)).toEqual({ status: 0, errors: "" });
});

test.each<[Schema, Schema, string[]]>([
  [{ properties: { a: {} } }, { properties: { b: {} } }, ["x.a is gone"]],
  [{ items: { type: "number" } }, { items: { type: "integer" } }, ["x[] has another type"]],
  [{ enum: ["a", "b"] }, { enum: ["a", "c"] }, ["x refuses b"]],
  [{ default: 1 }, { default: 2 }, ["x has another default"]],
  [{}, { required: ["a"], maximum: 1 }, ["x has a tighter maximum", "x requires a"]],
  [{ enum: [1], minimum: 1, required: ["a"] }, { enum: [1, 2], minimum: 0, properties: { b: {} } }, []],
])("the comparison of %j with %j finds %j", (before, now, found) => {
  expect(narrowings(before, now, "x")).toEqual(found);
});
