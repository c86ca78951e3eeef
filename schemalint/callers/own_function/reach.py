from schemalint.callers.own_function.answers import carries

__all__ = ["carries"]
