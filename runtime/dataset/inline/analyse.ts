import type { ParserOptions } from "@babel/parser";
import { analyze } from "eslint-scope";
import type { ExpressionStatement, Node, Program } from "estree";
import { parse, walk } from "../../plan/code/syntax.ts";

/** Methods by which arrays, maps, sets and dates change in place. */
const MUTATORS = new Set(
  "push pop shift unshift splice sort reverse fill copyWithin add set delete clear setTime".split(" "),
);
const FUNCTIONS = new Set(["FunctionExpression", "FunctionDeclaration", "PropertyDefinition", "StaticBlock"]);

/** How a function uses a variable that it does not declare. */
export interface Use {
  isAssigned: boolean;
  /** Something inside its value is assigned, or a method such as `push` is called on it. */
  isMutated: boolean;
  /** Set when every use is `name.member`: the members. */
  members?: Set<string>;
}

export interface Analysis {
  /** An expression that gives the function. A class extends `SUPER` in it. */
  expression: string;
  extendsClass: boolean;
  uses: Map<string, Use>;
  /** It is an arrow function that takes `this` from around it. */
  usesOuterThis: boolean;
}

export const SUPER = "$super";

/** Gives `undefined` for source that does not stand alone: native code, or code that needs its class. */
export function analyse(source: string): Analysis | undefined {
  const plain = parseExpression(source);
  const expression = plain ? source : `Object.values({ ${source} })[0]`;
  const program = plain ?? parseExpression(`{ ${source} }`);
  if (!program) return undefined;
  const root = (program.body[0] as ExpressionStatement).expression;
  if (
    root.type === "ClassExpression" &&
    root.superClass &&
    source.slice(...spanOf(root.superClass)) !== SUPER
  ) {
    // The closure does not keep a variable that was needed only to define the class.
    const [start, end] = spanOf(root.superClass);
    return analyse(`${source.slice(0, start)} ${SUPER} ${source.slice(end)}`);
  }
  const parents: Parents = new Map();
  walk<Node>(program, (node, parent) => parents.set(node, parent));
  const usesOuterThis = [...parents.keys()].some(
    (node) => node.type === "ThisExpression" && !isWithinFunction(node, parents),
  );
  const uses = usesOf(program, parents);
  return { expression, extendsClass: uses.delete(SUPER), uses, usesOuterThis };
}

function parseExpression(source: string): Program | undefined {
  const options: ParserOptions = {
    sourceType: "module",
    ranges: true,
    plugins: [["estree", { classFeatures: true }]],
  };
  return parse(`(${source}\n)`, options)?.program as Program | undefined;
}

/** Without the bracket that `parseExpression` adds. */
function spanOf({ range }: Node): [number, number] {
  return [range![0] - 1, range![1] - 1];
}

type Parents = Map<Node, Node>;

function isWithinFunction(node: Node, parents: Parents): boolean {
  const parent = parents.get(node);
  return parent !== undefined && (FUNCTIONS.has(parent.type) || isWithinFunction(parent, parents));
}

function usesOf(program: Program, parents: Parents): Map<string, Use> {
  const options = { ecmaVersion: 2022, sourceType: "module", fallback: "iteration" } as const;
  const { globalScope } = analyze(program, options);
  const uses = new Map<string, Use>();
  for (const reference of globalScope!.through) {
    const node = reference.identifier as Node & { name: string };
    const use = uses.get(node.name) ?? { isAssigned: false, isMutated: false, members: new Set() };
    const member = memberOf(node, parents.get(node));
    uses.set(node.name, {
      isAssigned: use.isAssigned || reference.isWrite(),
      isMutated: use.isMutated || isMutated(node, parents),
      members: member === undefined ? undefined : use.members?.add(member),
    });
  }
  return uses;
}

/** The `b` of `node.b`. */
function memberOf(node: Node, parent: Node | undefined): string | undefined {
  const isPlain = parent?.type === "MemberExpression" && parent.object === node && !parent.computed;
  return isPlain && parent.property.type === "Identifier" ? parent.property.name : undefined;
}

function isMutated(node: Node, parents: Parents): boolean {
  const access = parents.get(node);
  if (access?.type !== "MemberExpression" || access.object !== node) return false;
  const outer = parents.get(access)!;
  if (outer.type === "AssignmentExpression") return outer.left === access;
  if (outer.type === "UnaryExpression") return outer.operator === "delete";
  if (outer.type === "CallExpression")
    return outer.callee === access && MUTATORS.has(memberOf(node, access) ?? "");
  return outer.type === "UpdateExpression" || isMutated(access, parents);
}
