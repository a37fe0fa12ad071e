const MAX_MESSAGE_CHARS = 4096;

/** A failure that a user can act on. `reason` is stable CamelCase and becomes the condition's reason. */
export class JobError extends Error {
  override readonly name: string = "JobError";
  readonly reason: string;

  constructor(reason: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.reason = reason;
  }
}

/** The job was refused before any work began. The command line exits with 2. */
export class InvalidJobError extends JobError {
  override readonly name: string = "InvalidJobError";
}

/** Refuses a stored file that a later release has written. */
export function checkVersion(url: string, version: number, latest: number): void {
  if (version <= latest) return;
  throw new JobError(
    "UnsupportedVersion",
    `${url} has version ${version}, and this Headrace reads up to ${latest}. Upgrade it.`,
  );
}

/** An error in the form that crosses processes and reaches the status. */
export interface Failure {
  reason: string;
  message: string;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function toFailure(error: unknown, fallbackReason = "InternalError"): Failure {
  const reason = error instanceof JobError ? error.reason : fallbackReason;
  return { reason, message: truncate(messageOf(error), MAX_MESSAGE_CHARS) };
}

/** Keeps the start and the end: a traceback states its error in the last line. */
export function truncate(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const half = Math.floor((maxChars - 3) / 2);
  return `${text.slice(0, half)} … ${text.slice(-half)}`;
}

/** What `action` gives, or undefined if it throws. */
export function orUndefined<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/** The `code` of a system error, such as `ENOENT`. */
export function errorCode(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === "string" ? code : undefined;
}
