export type LogLevel = "debug" | "info" | "warn" | "error";
export type LogFields = Record<string, string | number | boolean | undefined>;

export interface LogEntry {
  level: LogLevel;
  message: string;
  fields: LogFields;
}

export type LogSink = (entry: LogEntry) => void;

export class Logger {
  readonly #sink: LogSink;
  readonly #fields: LogFields;

  constructor(sink: LogSink, fields: LogFields = {}) {
    this.#sink = sink;
    this.#fields = fields;
  }

  /** A logger that adds `fields` to every entry. */
  with(fields: LogFields): Logger {
    return new Logger(this.#sink, { ...this.#fields, ...fields });
  }

  write(level: LogLevel, message: string, fields?: LogFields): void {
    this.#sink({ level, message, fields: { ...this.#fields, ...fields } });
  }

  debug(message: string, fields?: LogFields): void {
    this.write("debug", message, fields);
  }

  info(message: string, fields?: LogFields): void {
    this.write("info", message, fields);
  }

  warn(message: string, fields?: LogFields): void {
    this.write("warn", message, fields);
  }

  error(message: string, fields?: LogFields): void {
    this.write("error", message, fields);
  }
}

/** One JSON object a line on standard error. `HEADRACE_LOG=debug` adds the debug entries. */
export function jsonSink({ level, message, fields }: LogEntry): void {
  if (level === "debug" && process.env.HEADRACE_LOG !== "debug") return;
  process.stderr.write(`${JSON.stringify({ time: new Date().toISOString(), level, message, ...fields })}\n`);
}
