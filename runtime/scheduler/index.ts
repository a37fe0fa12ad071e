export { createState } from "./create-state.ts";
export type { Command, Event } from "./events.ts";
export { createLedger } from "./ledger.ts";
export { step } from "./step.ts";
