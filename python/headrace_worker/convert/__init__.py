"""Converts rows and batches between what the bridge sends and what a function takes and returns."""
