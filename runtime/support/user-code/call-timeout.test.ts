import { afterAll, expect, test, vi } from "vitest";
import { startCallTimer } from "./call-timeout.ts";

vi.useFakeTimers();
afterAll(() => void vi.useRealTimers());

test("a call times out after its seconds, unless it has ended", () => {
  const [hung, ended] = [vi.fn(), vi.fn()];
  startCallTimer(2, hung);
  const cancel = startCallTimer(2, ended);
  vi.advanceTimersByTime(1900);
  expect(hung).not.toHaveBeenCalled();
  cancel();
  vi.advanceTimersByTime(200);
  expect([hung.mock.calls.length, ended.mock.calls.length]).toEqual([1, 0]);
});

test("a monitored call is not charged for time in which the thread was blocked", () => {
  const onTimeout = vi.fn();
  const monitor = { blockedMs: 5000 };
  startCallTimer(2, onTimeout, monitor);
  monitor.blockedMs += 1000;
  vi.advanceTimersByTime(2900);
  expect(onTimeout).not.toHaveBeenCalled();
  vi.advanceTimersByTime(200);
  expect(onTimeout).toHaveBeenCalledOnce();
});
