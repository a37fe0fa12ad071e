import { expect, test } from "vitest";
import { formatType, parseType } from "./column-type.ts";
import { mergeColumns, finalColumns } from "./merge.ts";

test.each([
  ["tensor<float32, 3, 224, 224>", "tensor<float32,3,224,224>"],
  [
    'struct< "a": list<int32 not null>, "b c": map<string, bool> >',
    'struct<a:list<int32 not null>,"b c":map<string,bool>>',
  ],
  ["decimal128<4,2>", "decimal<4,2>"],
  ['timestamp<us,"+01:00">', 'timestamp<us,"+01:00">'],
  ["struct<>", "struct<>"],
])("%s is spelt %s", (text, spelt) => {
  expect(formatType(parseType(text))).toBe(spelt);
});

test.each([
  ["double", "Write float64"],
  ["Int32", "Write int32"],
  ["constructor", "Common types are"],
  ["list", "as in list<string>"],
  ["list<string", 'expected ">" at the end'],
  ["int32>", "expected nothing more"],
  ["", "expected a type"],
  ["tensor<float32>", "needs a shape"],
  ["tensor<string,3>", "one of int8"],
  ["decimal<39,2>", "from 1 to 38"],
  ["struct<a:bool,a:bool>", "appears twice"],
  ["list<".repeat(100_000), "nested more than 48"],
])("refuses invalid type %#", (text, message) => {
  expect(() => parseType(text)).toThrow(message);
});

const merge = (a: string, b: string) =>
  mergeColumns([{ name: "x", type: a }], [{ name: "x", type: b }], "s")[0]!.type;

test.each([
  ["null", "string", "string"],
  ["null<int32>", "string", "string"],
  ["null<int32>", "null", "null<int32>"],
  ["int8", "int32", "int32"],
  ["uint8", "int8", "int16"],
  ["uint64", "int8", "int64"],
  ["int32", "float32", "float64"],
  ["decimal<4,2>", "decimal<5,0>", "decimal<7,2>"],
  ["decimal<4,2>", "int8", "float64"],
  ["dictionary<string>", "string", "string"],
  ["fixed_binary<2>", "fixed_binary<3>", "binary"],
  ["date32", "timestamp<us>", "timestamp<us>"],
  ["timestamp<ms,Asia/Tokyo>", "timestamp<ns,UTC>", "timestamp<ns,UTC>"],
  ["list<null>", "list<int32 not null>", "list<int32>"],
  ["fixed_list<int8,2>", "fixed_list<int8,3>", "list<int8>"],
  ["tensor<uint8,4,5,3>", "tensor<uint8,9,5,3>", "tensor<uint8,?,5,3>"],
])("%s and %s merge to %s", (a, b, merged) => {
  expect([merge(a, b), merge(b, a)]).toEqual([merged, merged]);
});

test.each([
  ["int32", "string"],
  ["bool", "int8"],
  ["timestamp<ms>", "timestamp<ms,UTC>"],
  ["duration<s>", "duration<ms>"],
  ["tensor<uint8,4>", "tensor<uint8,2,2>"],
])("%s conflicts with %s", (a, b) => {
  expect(() => merge(a, b)).toThrow(`Stage "s": column "x" is ${a} in some rows and ${b} in others`);
});

test("a nested conflict names its path and the fix", () => {
  expect(() => merge("list<struct<a:bool>>", "list<struct<a:string>>")).toThrow(
    /"x\[\]\.a" is bool.*"schema"/,
  );
});

test("new keys follow the known ones, and a missing one becomes nullable", () => {
  expect(merge("struct<b:bool not null>", "struct<a:bool not null>")).toBe("struct<b:bool,a:bool>");
  expect(finalColumns([{ name: "x", type: "list<null<bool>>" }])).toEqual([
    { name: "x", type: "list<bool>" },
  ]);
});
