// Preloaded into the release. Its driver dies just before it moves a file to a path that matches DIE_AT.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

const { renameSync } = fs;
const fatal = new RegExp(process.env.DIE_AT);

fs.renameSync = (from, to) => {
  if (fatal.test(to)) process.kill(process.pid, "SIGKILL");
  renameSync(from, to);
};
syncBuiltinESMExports();
