import type { Finding } from "../mistake.ts";
import { exactlyOneOf, forbid, locationFindings, under } from "./common.ts";
import type { DraftStage } from "./draft.ts";

type Read = NonNullable<DraftStage["read"]>;
type Write = NonNullable<DraftStage["write"]>;

/** Options that only some formats take, with those formats. */
type FormatOptions<T extends Read | Write> = { [Option in keyof T]?: NonNullable<T["format"]>[] };

const READ_OPTIONS: FormatOptions<Read> = {
  count: ["range"],
};

const WRITE_OPTIONS: FormatOptions<Write> = {};

export function readFindings(read: Read): Finding[] {
  const { format, path } = read;
  const findings = [...sharedFindings(read, READ_OPTIONS)];
  if (Array.isArray(path))
    findings.push(...path.flatMap((one, index) => under(["path", index], locationFindings(one))));
  else findings.push(...under(["path"], locationFindings(path)));
  if (format === "range") {
    findings.push(...forbid(read, ["path"], "is not for range, which reads no files"));
    if (read.count === undefined)
      findings.push({ path: [], lacks: true, message: 'needs "count". Add the number of rows.' });
  } else if (format && path === undefined) {
    findings.push({ path: [], lacks: true, message: 'needs "path". Add a file, a folder or a glob.' });
  }
  return findings;
}

export function writeFindings(write: Write): Finding[] {
  const findings = [
    ...sharedFindings(write, WRITE_OPTIONS),
    ...under(["path"], locationFindings(write.path)),
  ];
  if (write.format && write.path === undefined) {
    findings.push({ path: [], lacks: true, message: 'needs "path". Add the folder to write to.' });
  }
  return findings;
}

function sharedFindings(io: Read | Write, options: Record<string, string[]>): Finding[] {
  const { format, module } = io;
  const findings = exactlyOneOf(io, ["format", "module"]);
  if (module?.endsWith(".py")) {
    findings.push({
      path: ["module"],
      message:
        "is Python, but a custom source or sink is TypeScript or JavaScript. Call Python from a map stage.",
    });
  }
  if (format && !module)
    findings.push(...forbid(io, ["export", "with"], 'goes with "module", not with a format'));
  if (!format && !module) return findings;
  for (const [option, formats] of Object.entries(options)) {
    if (!Object.hasOwn(io, option) || formats.includes(format ?? "")) continue;
    findings.push({
      path: [option],
      message: `is for ${formats.join(", ")} only, not for ${format ?? "a module"}. Remove it.`,
    });
  }
  return findings;
}
