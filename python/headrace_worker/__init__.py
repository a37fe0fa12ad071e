"""Runs one Python stage for a Headrace worker. runtime/protocol/python-channel.ts describes the messages."""
