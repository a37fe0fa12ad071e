import { main } from "../executor/main.ts";

process.exit(await main([]));
