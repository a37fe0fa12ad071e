const MAY_BE_SECRET = /secret|token(?!iz)|passw|key|auth|credential|\benv\b|:\/\/[^/]*@/i;

/** The command that was given, with another `--on-change`, as a shell would take it. */
export function commandWith(name: string, args: string[]): (choice: string) => string {
  const others = args.filter((arg, at) => !/^--on-change(=|$)/.test(arg) && args[at - 1] !== "--on-change");
  const program = process.env.npm_command === "exec" ? "npx headrace" : "headrace";
  const words = others.map((arg) => quoted(withoutSecret(arg)));
  return (choice) => [program, name, ...words, "--on-change", choice].join(" ");
}

/** The command goes into the log and the status, and a `--set` may hold a secret. */
function withoutSecret(arg: string): string {
  return MAY_BE_SECRET.test(arg) ? arg.replace(/^((?:--set=)?[^-=][^=]*=).*/s, "$1…") : arg;
}

function quoted(arg: string): string {
  return /^[\w@%+=:,./-]+$/.test(arg) ? arg : `'${arg.replaceAll("'", `'\\''`)}'`;
}
