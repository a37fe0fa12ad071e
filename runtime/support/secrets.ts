/**
 * The prefix of the variables that come from a stage's own Secret: `other-account` gives
 * `HEADRACE_SECRET_OTHER_ACCOUNT_`, followed by `AWS_ACCESS_KEY_ID` and so on.
 */
export function secretEnvPrefix(secretName: string): string {
  return `HEADRACE_SECRET_${secretName.toUpperCase().replaceAll(".", "_DOT_").replaceAll("-", "_")}_`;
}
