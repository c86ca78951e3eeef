"""Tools that a program collects from a class, a module or a registry."""

import pytest

KIT = '''
import inspect

def exposed(function):
    function.is_tool = True
    return function

class Base:
    def close(self): ...

class Kit(Base):
    NAMES = ("tool_search", "tool_fetch")
    def __init__(self, key): ...
    def _sign(self, body): ...
    @property
    def session(self): ...
    @exposed
    def tool_search(self, query: str):
        """Search."""
    @exposed
    async def tool_fetch(self, url: str):
        """Fetch."""
'''
TOOLS = {"tool_search", "tool_fetch"}
HEAD = (
    "import inspect, sys\nfrom kit import Base, Kit\nfrom pydantic_ai import Agent\nkit = Kit(1)\n"
)
COLLECTED = {
    "prefix": "[m for n, m in inspect.getmembers(kit, inspect.ismethod) if n.startswith('tool_')]",
    "mark": "[m for _, m in inspect.getmembers(Kit) if hasattr(m, 'is_tool')]",
    "predicate": "[p[1] for p in inspect.getmembers(kit, lambda m: getattr(m, 'is_tool', False))]",
    "as a dict": "list(dict(inspect.getmembers(kit, predicate=is_tool)).values())",
    "left out": "[m for n, m in vars(Kit).items() if not n.startswith('_') and n != 'close']",
    "__dict__": "[m for m in type(kit).__dict__.values() if callable(m) and m.__doc__]",
    "dir": "[getattr(kit, n) for n in dir(kit) if not (n.startswith('_') or n in dir(Base))]",
    "dir, stored": "[getattr(kit, name) for name in public]",
    "names": "[getattr(kit, name) for name in Kit.NAMES]",
    "helper": "collect(kit)",
    "several": "[tool for each in [Kit(1), Kit(2)] for tool in collect(each)]",
}
HELPERS = """
public = [n for n in sorted(dir(kit)) if not n.startswith("_") and n not in {"close"}]
def is_tool(member):
    return getattr(member, "is_tool", None) is not None
def collect(owner):
    found = []
    members = inspect.getmembers(owner)
    for name, member in members:
        if name.startswith("_"):
            continue
        if not hasattr(Base, name):
            found.append(member)
    return found
"""


@pytest.mark.parametrize("tools", COLLECTED.values(), ids=COLLECTED)
def test_the_methods_that_pass_the_tests_are_tools(project, tools):
    project.write({"kit.py": KIT, "app.py": f"{HEAD}{HELPERS}Agent('m', tools={tools})"})
    assert project.sent() == TOOLS
    assert [field.name for field in project.schemas()["tool_search"].fields] == ["query"]
    assert project.discover().unresolved == ()


BUILDS = """
def describe(function):
    properties = {name: {} for name in inspect.signature(function).parameters}
    return {"description": function.__doc__, "parameters": {"properties": properties}}
"""
PROGRAMS = {
    "a base collects for its heirs": f"""{BUILDS}
class Toolkit:
    def schemas(self):
        return [describe(m) for n, m in inspect.getmembers(self) if not n.startswith("_")]
class Web(Toolkit):
    def search(self, query): ...
    def _sign(self): ...
class Files(Toolkit):
    def fetch(self, path): ...
""",
    "a model is made of each": """
def register(cls, tools):
    for name, method in inspect.getmembers(cls, predicate=inspect.isfunction):
        if not name.startswith("_"):
            fields = inspect.signature(method).parameters
            tools[name] = create_model(name, **fields)
class Web:
    def search(self, query): ...
    def fetch(self, url): ...
register(Web, {})
""",
    "a server is given each": """
from mcp.server.fastmcp import FastMCP
class Web:
    def __init__(self):
        self.server = FastMCP()
        for name in dir(self):
            method = getattr(self, name)
            if name in ("search", "fetch"):
                self.server.tool()(method)
    def search(self, query): ...
    def fetch(self, url): ...
    def serve(self): ...
""",
    "a module": "import web\nAgent(tools=[f for _, f in inspect.getmembers(web, inspect.isfunction)"
    " if f.__module__ == web.__name__])",
    "its own module": "from web import search, fetch\nmembers = vars(sys.modules[__name__])\n"
    "Agent(tools=[f for f in members.values() if inspect.isfunction(f)])",
    "globals": "from web import search, fetch\n"
    "Agent(tools=[f for f in globals().values() if inspect.isfunction(f)])",
    "a decorator fills a list": """
REGISTRY = []
def register(function):
    REGISTRY.append(function)
    return function
@register
def search(query): ...
@register
def fetch(url): ...
Agent(tools=REGISTRY)
""",
    "a registry's decorator takes a name": f"""{BUILDS}
class Registry:
    def __init__(self):
        self._entries = {{}}
    def add_as(self, name):
        def decorate(function):
            self._entries[name] = function
            return function
        return decorate
    def schemas(self):
        return [describe(function) for function in self._entries.values()]
registry = Registry()
@registry.add_as("a")
def search(query): ...
@registry.add_as("b")
def fetch(url): ...
""",
    "subclasses": """
class Action(BaseModel): ...
class search(Action):
    query: str
class fetch(Action):
    url: str
llm.bind_tools(Action.__subclasses__())
""",
    "subclasses that sign up": """
ACTIONS = {}
class Action(BaseModel):
    def __init_subclass__(cls):
        ACTIONS[cls.__name__] = cls
class search(Action):
    query: str
class fetch(Action):
    url: str
llm.bind_tools(list(ACTIONS.values()))
""",
}


@pytest.mark.parametrize("code", PROGRAMS.values(), ids=PROGRAMS)
def test_other_ways_to_collect(project, code):
    web = "from kit import exposed\ndef search(query): ...\ndef fetch(url): ...\nclass Page: ...\n"
    project.write({"kit.py": KIT, "web.py": web, "app.py": HEAD + code})
    assert project.sent() == {"search", "fetch"}


def test_a_name_from_outside_is_no_reason_to_take_every_method(project):
    project.write({"kit.py": KIT, "app.py": f"{HEAD}Agent(tools=[getattr(kit, input())])"})
    assert project.sent() == set() and len(project.discover().unresolved) == 1
