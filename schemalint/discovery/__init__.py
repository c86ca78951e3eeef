"""Find the schemas that a project sends to an LLM, without running any of it."""

from schemalint.discovery.run import discover, discover_class, discover_json

__all__ = ["discover", "discover_class", "discover_json"]
