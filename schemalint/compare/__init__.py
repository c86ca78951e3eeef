"""Asks sides about items and compares them: `eval`, the gate, `label` and `confirm`."""
