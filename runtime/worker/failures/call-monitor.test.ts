import { afterAll, expect, test, vi } from "vitest";
import { CallMonitor, type MonitoredStep } from "./call-monitor.ts";

vi.useFakeTimers();
afterAll(() => void vi.useRealTimers());

test("a late tick counts as time in which the thread was blocked", () => {
  const monitor = new CallMonitor();
  monitor.track([{ timeoutMs: 2000 } as MonitoredStep]);
  vi.advanceTimersByTime(500);
  expect(monitor.blockedMs).toBe(0);
  // The clock jumps between two ticks, as it does when other code blocks the thread.
  const now = performance.now.bind(performance);
  vi.spyOn(performance, "now").mockImplementation(() => now() + 1100);
  vi.advanceTimersByTime(500);
  expect(monitor.blockedMs).toBe(1000);
});
