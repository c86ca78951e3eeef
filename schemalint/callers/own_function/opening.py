from schemalint.callers.own_function.caller import function_caller, open_program

__all__ = ["function_caller", "open_program"]
