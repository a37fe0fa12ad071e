import { isInside, relativeUrl } from "../../../storage/url.ts";
import { type Warning, Warnings } from "../../../support/warnings.ts";
import { hasExtension, isHidden, type Selection } from "../layout/pattern.ts";

/** Hidden names that are no one's data: dot files, markers such as `_SUCCESS`, and the folders of known writers. */
const BOOKKEEPING =
  /(^|\/)(\.|_[^./]*$|_(staging-[^/]*|temporary|delta_log|spark_metadata|_MACOSX|_pycache__)\/)|(^|\/|_\$folder\$)$/;

/** Counts the files that one selection leaves out although the user may well have meant them. */
export class PassedOver {
  readonly #warnings = new Warnings();
  readonly #stage: string;
  readonly #extensions: string[] | undefined;
  readonly #selection: Selection;
  readonly #isReadAnyway: (url: string) => boolean;

  constructor(
    stage: string,
    extensions: string[] | undefined,
    selection: Selection,
    isReadAnyway: (url: string) => boolean,
  ) {
    this.#stage = stage;
    this.#extensions = extensions;
    this.#selection = selection;
    this.#isReadAnyway = isReadAnyway;
  }

  /** A file that the selection does not match. */
  add(url: string): void {
    const relative = relativeUrl(this.#selection.folder, url);
    if (BOOKKEEPING.test(relative) || !this.#selection.covers(relative) || this.#isReadAnyway(url)) return;
    const extensions = this.#extensions;
    if (isHidden(relative)) {
      if (extensions && !hasExtension(relative, extensions)) return;
      this.#count(
        url,
        "file",
        "passed over for a name or folder that starts with _. To read such names, spell the _ out in read.path.",
      );
    } else {
      this.#count(
        url,
        "file",
        `passed over, since a folder gives only its ${extensions?.join(", ")} files, plain or as gzip or zstd. A glob in read.path chooses others, or only these.`,
      );
    }
  }

  /** Without an extension, it may have been a link to a folder of files that would match. */
  addUnreadable(url: string): void {
    const relative = relativeUrl(this.#selection.folder, url);
    if (!this.#selection.matches(relative) && (isHidden(relative) || /\.[^/]*$/.test(relative))) return;
    this.#count(
      url,
      "path",
      "passed over as neither file nor folder, such as a link whose target is gone. Mend or remove each.",
    );
  }

  take(): Warning[] {
    return this.#warnings.take();
  }

  #count(url: string, unit: string, message: string): void {
    this.#warnings.add({ stage: this.#stage, count: 1, unit, message, examples: [url] });
  }
}

export function isSelected(url: string, selection: Selection): boolean {
  return isInside(selection.folder, url) && selection.matches(relativeUrl(selection.folder, url));
}
