import { existsSync, readFileSync } from "node:fs";
import { GROUP, PLURAL } from "../../runtime/spec/schema/job.ts";
import { crdYaml } from "./crd.ts";
import { builtinsPage, cliPage, kubernetesPage, manifestPage, monitoringPage } from "./docs.ts";
import { editorSchemaJson } from "./editor-schema.ts";

export const ROOT = new URL("../../", import.meta.url);

export function currentText(path: string): string {
  const url = new URL(path, ROOT);
  return existsSync(url) ? readFileSync(url, "utf8") : "";
}

/** What each generated file should hold, by its path in the repository. */
export async function generatedFiles(): Promise<Record<string, string>> {
  const crd = crdYaml();
  return {
    [`crds/${GROUP}_${PLURAL}.yaml`]: crd,
    // A copy, since a chart cannot reach outside its folder and npm packs no links.
    "helm/headrace/files/crd.yaml": crd,
    "schema/job.json": editorSchemaJson(),
    "docs/reference/manifest.md": manifestPage(currentText("docs/reference/manifest.md")),
    "docs/reference/builtins.md": builtinsPage(currentText("docs/reference/builtins.md")),
    "docs/reference/cli.md": await cliPage(currentText("docs/reference/cli.md")),
    "docs/reference/monitoring.md": await monitoringPage(currentText("docs/reference/monitoring.md")),
    "docs/reference/kubernetes.md": kubernetesPage(
      currentText("docs/reference/kubernetes.md"),
      currentText("helm/headrace/values.yaml"),
    ),
  };
}
