// The types of columns, and how they are written and parsed. It does not load Arrow.
import { JobError, truncate } from "../../support/errors.ts";
import { NUMBER_ARRAYS } from "./model.ts";

const NUMBER_NAMES = Object.keys(NUMBER_ARRAYS) as NumberName[];
export const TIME_UNITS = ["s", "ms", "us", "ns"] as const;
export const DECIMAL_DIGITS = { 32: 9, 64: 18, 128: 38, 256: 76 } as const;
/** Arrow's C++ reader, and so pyarrow, stops at 64 levels, of which a map or a ragged tensor takes several. */
export const MAX_DEPTH = 48;

export type NumberName = keyof typeof NUMBER_ARRAYS;
export type TimeUnit = (typeof TIME_UNITS)[number];

export interface Member {
  name: string;
  type: ColumnType;
}

export type ColumnType = (
  | {
      kind: "null";
      /** What the column is stored as, and remains unless a value of any other type turns up. */
      fallback?: ColumnType;
    }
  | { kind: "bool" }
  | { kind: "number"; name: NumberName }
  | { kind: "string"; large: boolean }
  | { kind: "binary"; large: boolean }
  | { kind: "fixed_binary"; size: number }
  | { kind: "date"; bits: 32 | 64 }
  | { kind: "time" | "duration"; unit: TimeUnit }
  | { kind: "timestamp"; unit: TimeUnit; zone?: string }
  | { kind: "decimal"; precision: number; scale: number; bits: keyof typeof DECIMAL_DIGITS }
  | { kind: "list"; item: ColumnType; large: boolean }
  | { kind: "fixed_list"; item: ColumnType; size: number }
  | { kind: "struct"; members: Member[] }
  | { kind: "map"; key: ColumnType; value: ColumnType }
  | { kind: "dictionary"; value: ColumnType }
  /** A `null` in the shape is a dimension that differs between rows. */
  | { kind: "tensor"; element: NumberName; shape: (number | null)[] }
) & {
  /** Never null. Only a list's item, a struct's member and a map's value can be. */
  required?: boolean;
};

export type TypeOf<Kind extends ColumnType["kind"]> = ColumnType & { kind: Kind };

export type ScalarType = Exclude<
  ColumnType,
  { kind: "null" | "list" | "fixed_list" | "struct" | "map" | "dictionary" | "tensor" }
>;

export function byteWidth(name: NumberName): number {
  return NUMBER_ARRAYS[name].BYTES_PER_ELEMENT;
}

export function isFloat(name: NumberName): boolean {
  return name.startsWith("float");
}

/** The number of elements in a tensor, or `undefined` when it is ragged. */
export function sizeOf(shape: readonly (number | null)[]): number | undefined {
  return shape.includes(null) ? undefined : shape.reduce<number>((size, length) => size * length!, 1);
}

const WORD = /^[\w+\-/.]+$/;
const TOKEN = /"(?:[^"\\]|\\.)*"|[\w+\-/.]+|\S/g;

function quote(text: string): string {
  return WORD.test(text) ? text : JSON.stringify(text);
}

/** The one spelling of a type: two types are equal when these are. */
export function formatType(type: ColumnType): string {
  return type.required ? `${spell(type)} not null` : spell(type);
}

function spell(type: ColumnType): string {
  switch (type.kind) {
    case "null":
      return type.fallback ? `null<${spell(type.fallback)}>` : "null";
    case "list":
      return `${type.large ? "large_" : ""}list<${formatType(type.item)}>`;
    case "fixed_list":
      return `fixed_list<${formatType(type.item)},${type.size}>`;
    case "struct":
      return `struct<${type.members.map(({ name, type }) => `${quote(name)}:${formatType(type)}`).join(",")}>`;
    case "map":
      return `map<${spell(type.key)},${formatType(type.value)}>`;
    case "dictionary":
      return `dictionary<${spell(type.value)}>`;
    case "tensor":
      return `tensor<${[type.element, ...type.shape.map((length) => length ?? "?")].join(",")}>`;
    default:
      return spellScalar(type);
  }
}

function spellScalar(type: ScalarType): string {
  switch (type.kind) {
    case "bool":
      return "bool";
    case "number":
      return type.name;
    case "string":
    case "binary":
      return type.large ? `large_${type.kind}` : type.kind;
    case "fixed_binary":
      return `fixed_binary<${type.size}>`;
    case "date":
      return `date${type.bits}`;
    case "time":
    case "duration":
      return `${type.kind}<${type.unit}>`;
    case "timestamp":
      return `timestamp<${type.unit}${type.zone ? `,${quote(type.zone)}` : ""}>`;
    case "decimal":
      return `decimal${type.bits === 128 ? "" : type.bits}<${type.precision},${type.scale}>`;
  }
}

const PLAIN_TYPES = new Map<string, ColumnType>([
  ["bool", { kind: "bool" }],
  ...NUMBER_NAMES.map((name) => [name, { kind: "number", name }] as const),
  ["string", { kind: "string", large: false }],
  ["large_string", { kind: "string", large: true }],
  ["binary", { kind: "binary", large: false }],
  ["large_binary", { kind: "binary", large: true }],
  ["date32", { kind: "date", bits: 32 }],
  ["date64", { kind: "date", bits: 64 }],
]);

const ALIASES = new Map(
  Object.entries({
    int64: "int integer long bigint",
    float64: "float double number",
    string: "str text utf8 varchar",
    bool: "boolean",
    binary: "bytes blob",
    date32: "date",
    "timestamp<ms,UTC>": "datetime",
    "list<string>": "array",
    "struct<a:int32,b:string>": "object",
  }).flatMap(([meant, aliases]) => aliases.split(" ").map((alias) => [alias, meant])),
);

const MAX_INT32 = 2 ** 31 - 1;

class Parser {
  readonly #text: string;
  readonly #tokens: string[];
  #at = 0;

  constructor(text: string) {
    this.#text = text;
    this.#tokens = text.match(TOKEN) ?? [];
  }

  parse(): ColumnType {
    const type = this.#type(0);
    if (this.#at < this.#tokens.length) this.#expected("nothing more");
    return type;
  }

  #fail(problem: string): never {
    throw new JobError("InvalidType", `"${truncate(this.#text, 200)}" is not a type: ${problem}.`);
  }

  #expected(what: string): never {
    const found = this.#tokens[this.#at];
    this.#fail(`expected ${what} ${found === undefined ? "at the end" : `at "${truncate(found, 40)}"`}`);
  }

  #take(token: string): boolean {
    if (this.#tokens[this.#at] !== token) return false;
    this.#at++;
    return true;
  }

  #need(token: string): void {
    if (!this.#take(token)) this.#expected(`"${token}"`);
  }

  #oneOf<Word extends string>(words: readonly Word[]): Word {
    return words.find((word) => this.#take(word)) ?? this.#expected(`one of ${words.join(", ")}`);
  }

  #integer(min: number, max: number): number {
    const token = this.#tokens[this.#at] ?? "";
    if (!/^-?\d+$/.test(token) || +token < min || +token > max) {
      this.#expected(`a whole number from ${min} to ${max}`);
    }
    this.#at++;
    return +token;
  }

  #name(): string {
    const token = this.#tokens[this.#at] ?? "";
    try {
      const name = WORD.test(token) ? token : (JSON.parse(token) as string);
      this.#at++;
      return name;
    } catch {
      return this.#expected("a name, in double quotes unless it is one plain word");
    }
  }

  #member(depth: number): ColumnType {
    const type = this.#type(depth);
    if (!this.#take("not")) return type;
    this.#need("null");
    return { ...type, required: true };
  }

  #type(depth: number): ColumnType {
    if (depth > MAX_DEPTH) this.#fail(`it is nested more than ${MAX_DEPTH} levels deep`);
    if (!WORD.test(this.#tokens[this.#at] ?? "")) this.#expected("a type, such as int32 or list<string>,");
    const name = this.#tokens[this.#at++]!;
    if (name === "null" && this.#tokens[this.#at] !== "<") return { kind: "null" };
    const plain = PLAIN_TYPES.get(name);
    if (plain) return plain;
    const [example, readArguments] = this.#withArguments(name, depth + 1) ?? this.#unknown(name);
    if (!this.#take("<")) this.#fail(`${name} takes arguments, as in ${name}<${example}>`);
    const type = readArguments();
    this.#need(">");
    return type;
  }

  #unknown(name: string): never {
    const lower = name.toLowerCase();
    const meant = PLAIN_TYPES.has(lower) || this.#withArguments(lower, 0) ? lower : ALIASES.get(lower);
    const fix = meant
      ? `Write ${meant}`
      : "Common types are bool, int32, int64, float32, float64, string, binary, timestamp<ms,UTC>, " +
        "decimal<10,2>, list<string>, struct<a:int32,b:string> and tensor<float32,3,224,224>";
    this.#fail(`"${truncate(name, 40)}" is unknown. ${fix}`);
  }

  #withArguments(name: string, depth: number): [example: string, read: () => ColumnType] | undefined {
    const next = <T>(read: () => T): T => (this.#need(","), read());
    const size = () => this.#integer(0, MAX_INT32);
    switch (name) {
      case "null":
        return ["int32", () => ({ kind: "null", fallback: this.#type(depth) })];
      case "fixed_binary":
        return ["16", () => ({ kind: name, size: size() })];
      case "time":
      case "duration":
        return ["ms", () => ({ kind: name, unit: this.#oneOf(TIME_UNITS) })];
      case "timestamp":
        return ["ms,UTC", () => this.#timestamp()];
      case "decimal":
      case "decimal32":
      case "decimal64":
      case "decimal128":
      case "decimal256":
        return ["9,2", () => this.#decimal(Number(name.slice(7) || 128) as keyof typeof DECIMAL_DIGITS)];
      case "list":
      case "large_list":
        return ["string", () => ({ kind: "list", item: this.#member(depth), large: name !== "list" })];
      case "fixed_list":
        return ["float32,3", () => ({ kind: name, item: this.#member(depth), size: next(size) })];
      case "struct":
        return ["a:int32,b:string", () => this.#struct(depth)];
      case "map":
        return [
          "string,int32",
          () => ({ kind: name, key: this.#type(depth), value: next(() => this.#member(depth)) }),
        ];
      case "dictionary":
        return ["string", () => ({ kind: name, value: this.#type(depth) })];
      case "tensor":
        return ["float32,3,224,224", () => this.#tensor()];
      default:
        return undefined;
    }
  }

  #timestamp(): ColumnType {
    const unit = this.#oneOf(TIME_UNITS);
    return this.#take(",") ? { kind: "timestamp", unit, zone: this.#name() } : { kind: "timestamp", unit };
  }

  #decimal(bits: keyof typeof DECIMAL_DIGITS): ColumnType {
    const digits = DECIMAL_DIGITS[bits];
    const precision = this.#integer(1, digits);
    this.#need(",");
    return { kind: "decimal", precision, scale: this.#integer(-digits, digits), bits };
  }

  #struct(depth: number): ColumnType {
    const types = new Map<string, ColumnType>();
    while (this.#tokens[this.#at] !== ">") {
      if (types.size > 0 && !this.#take(",")) this.#expected('"," or ">"');
      const name = this.#name();
      if (types.has(name)) this.#fail(`the member "${name}" appears twice`);
      this.#need(":");
      types.set(name, this.#member(depth));
    }
    return { kind: "struct", members: [...types].map(([name, type]) => ({ name, type })) };
  }

  #tensor(): ColumnType {
    const element = this.#oneOf(NUMBER_NAMES);
    const shape: (number | null)[] = [];
    while (this.#take(",")) shape.push(this.#take("?") ? null : this.#integer(0, MAX_INT32));
    if (shape.length === 0)
      this.#fail(`a tensor needs a shape, as in tensor<${element},384>, or ? if it varies`);
    if ((sizeOf(shape) ?? 0) > MAX_INT32) this.#fail(`a tensor holds at most ${MAX_INT32} elements`);
    return { kind: "tensor", element, shape };
  }
}

/** Reads a type string. An invalid one is a `JobError` with the reason `InvalidType`. */
export function parseType(text: string): ColumnType {
  return new Parser(text).parse();
}
