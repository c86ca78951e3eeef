from schemalint.callers.built_prompt import spelled_out
from schemalint.data.templates import names as placeholders

__all__ = ["placeholders", "spelled_out"]
