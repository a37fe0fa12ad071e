"""Runs one Python stage for a Headrace worker. `protocol.ts`, one folder up, describes the messages."""
