from schemalint.rules.exemptions import IgnoreComments as IgnoreComments
