import { EXECUTOR_SETTINGS_ENV, type ExecutorSettings, TOKEN_ENV } from "../protocol/executor-env.ts";
import { InvalidJobError } from "../support/errors.ts";

const isAmount = (value: unknown) => typeof value === "number" && value >= 0;
const isText = (value: unknown) => typeof value === "string" && value !== "";

function invalid(problem: string): InvalidJobError {
  return new InvalidJobError(
    "InvalidExecutorSettings",
    `${problem} An executor is started by the operator or by "headrace run", which set it.`,
  );
}

export function readSettings(env: NodeJS.ProcessEnv): { settings: ExecutorSettings; token: string } {
  let settings: Partial<ExecutorSettings> | null;
  try {
    settings = JSON.parse(env[EXECUTOR_SETTINGS_ENV] ?? "") as typeof settings;
  } catch {
    throw invalid(`${EXECUTOR_SETTINGS_ENV} must hold the executor's settings as JSON.`);
  }
  const checks = {
    name: isText(settings?.name),
    pool: isText(settings?.pool),
    slots: isAmount(settings?.slots?.cpu) && isAmount(settings?.slots?.gpu),
    driverUrl: /^wss?:\/\/./.test(String(settings?.driverUrl)),
    drainSeconds: isAmount(settings?.drainSeconds),
  };
  const wrong = Object.entries(checks).find(([, isValid]) => !isValid);
  if (wrong) throw invalid(`${EXECUTOR_SETTINGS_ENV} has no valid "${wrong[0]}".`);
  const token = env[TOKEN_ENV];
  if (!token) throw invalid(`${TOKEN_ENV} must hold the job's secret.`);
  return { settings: settings as ExecutorSettings, token };
}
