import { errorCode, JobError, messageOf } from "../../support/errors.ts";
import { objectNotFound } from "../errors.ts";
import type { Operation } from "../usage.ts";

const FULL = ["DiskFull", "the disk or its quota is full. Free some space and run the job again"] as const;
const DENIED = ["StorageAccessDenied", "permission was denied. Check its owner and mode"] as const;
const FILE_ABOVE = ["NotAFolder", "a file is where one of its folders should be. Move that file"] as const;

const CAUSES: Record<string, readonly [reason: string, cause: string]> = {
  ENOSPC: FULL,
  EDQUOT: FULL,
  EFBIG: ["DiskFull", "it passes the largest file size allowed here. Raise that limit (ulimit -f)"],
  EACCES: DENIED,
  EPERM: DENIED,
  EROFS: ["StorageAccessDenied", "the file system is read-only. Choose another folder"],
  EISDIR: ["NotAFile", "it is a folder where a file should be. Name a file, or move the folder"],
  ENOTDIR: FILE_ABOVE,
  EEXIST: FILE_ABOVE,
  ENOENT: ["StorageError", "its folder was removed meanwhile, or cannot be made there"],
  ENAMETOOLONG: ["StorageError", "the name is too long for the file system. Shorten it"],
  ELOOP: ["StorageError", "its symbolic links form a loop. Remove one of them"],
  EMFILE: ["StorageError", "too many files are open. Raise the limit (ulimit -n)"],
};

export function isMissing(error: unknown): boolean {
  const code = errorCode(error);
  return code === "ENOENT" || code === "ENOTDIR";
}

/** Explains a failed system call. Other errors, such as an abort or a body's own, pass unchanged. */
export function explainFileError(error: unknown, operation: Operation, path: string): unknown {
  if (!(error instanceof Error && "syscall" in error)) return error;
  if (operation === "read" && isMissing(error)) return objectNotFound(path);
  const [reason, cause] = CAUSES[errorCode(error) ?? ""] ?? ["StorageError", messageOf(error)];
  return new JobError(reason, `Cannot ${operation} ${path}: ${cause}.`, { cause: error });
}
