import pytest

from schemalint.config import Config
from schemalint.discovery import discover
from schemalint.discovery import project as projects
from tests.discovery.conftest import MODEL

SEND = "llm.with_structured_output"
RETRY = "def retry(func, *args, tries=3, **kwargs): return func(*args, **kwargs)\n"
FLOWS = {
    "alias": f"Shape = Ticket\n{SEND}(Shape)",
    "default": f"def ask(shape=Ticket):\n    {SEND}(shape)",
    "conditional": f"{SEND}(Ticket if exact else None)",
    "list": f"{SEND}(list[Ticket])",
    "lookup": f"SHAPES = {{\n    str: Ticket,\n}}\n{SEND}(SHAPES[kind])",
    "loop": f"for name, shape in {{'a': Ticket}}.items():\n    {SEND}(shape)",
    "wrappers": f"def a(x): {SEND}(x)\ndef b(*args): a(*args)\ndef c(**k): b(k['s'])\nc(s=Ticket)",
    "splat": "options = {}\noptions['response_format'] = Ticket\nclient.chat(**options)",
    "factory": f"def pick():\n    return Ticket\n{SEND}(pick())",
    "partial": f"from functools import partial\ndef ask(a, b): {SEND}(b)\npartial(ask, 1, Ticket)",
    "attribute": f"""
        class Asker:
            def __init__(self, shape): self.shape = shape
            def ask(self): {SEND}(self.shape)
        Asker(Ticket)
    """,
    "hook": f"""
        class Base:
            def ask(self): {SEND}(self.shape())
        class Asker(Base):
            def shape(self): return Ticket
    """,
    "unknown receiver": f"""
        class Gateway:
            def fetch(self, text, shape): {SEND}(shape)
        def run(gateway): gateway.fetch('Hi', Ticket)
    """,
    "retry": f"{RETRY}def ask(text, shape): {SEND}(shape)\nretry(ask, 'Hi', shape=Ticket)",
    "retry by position": f"{RETRY}def ask(text, shape): {SEND}(shape)\nretry(ask, 'Hi', Ticket)",
    "retry of the call": f"{RETRY}retry({SEND}, Ticket)",
    "retry of an SDK": f"{RETRY}retry(client.responses.parse, input='Hi', text_format=Ticket)",
    "numbered": f"for number, (name, shape) in enumerate(zip(names, [Ticket])): {SEND}(shape)",
    "default option": "def ask(**k):\n    k.setdefault('response_format', Ticket)\n    run(**k)",
    "base class": "import agents\nclass A(agents.Agent):\n"
    "    def __init__(self): super().__init__(output_type=Ticket)",
    "template": "PROMPT = 'Use {schema}'\nsay(PROMPT.format(schema=Ticket.model_json_schema()))",
    "thread": f"import asyncio\ndef ask(shape): {SEND}(shape)\nasyncio.to_thread(ask, Ticket)",
    "callback": f"def ask(shape): {SEND}(shape)\ndef run(then): then(Ticket)\nrun(ask)",
    "options": """
        import ollama
        def options(shape): return {'format': shape.model_json_schema()}
        def ask(**more): ollama.chat(**more)
        ask(**options(Ticket))
    """,
    "registry": f"""
        SHAPES = {{}}
        def register(name, shape): SHAPES[name] = shape
        def ask(name): {SEND}(SHAPES.get(name))
        register('a', Ticket)
    """,
    "callable": f"""
        class Asker:
            def __call__(self, shape): {SEND}(shape)
        ask = Asker()
        ask(Ticket)
    """,
    "subclass": f"""
        class Base:
            def __init__(self, shape): {SEND}(shape)
        class Asker(Base):
            def __init__(self): super().__init__(Ticket)
    """,
    "made": f"from pydantic import create_model\n{SEND}(create_model('T', __base__=Ticket))",
    "nested": f"""
        from pydantic import BaseModel
        Tickets = list[Ticket]
        class Page(BaseModel):
            items: "Tickets | None"
        class LongPage(Page): ...
        {SEND}(LongPage)
    """,
}


@pytest.mark.parametrize("flow", FLOWS)
def test_a_class_is_followed_alone_as_in_the_whole_project(project, flow):
    project.using_ticket(FLOWS[flow])
    whole = project.schemas()["Ticket"]
    assert whole.sent
    assert project.discover("models.py").schemas == (whole,)


def test_imports_are_followed_and_namesakes_kept_apart(project):
    project.write(
        {
            "src/shop/__init__.py": "from .live import *",
            "src/shop/live.py": "from .deep.models import Ticket as Case",
            "src/shop/deep/models.py": MODEL,
            "src/shop/unused.py": MODEL,
            "app.py": f"import shop as s\n{SEND}(s.Case)",
        }
    )
    assert [schema.path.name for schema in project.discover().schemas] == ["models.py"]


def test_a_helper_returns_only_to_its_own_caller(project):
    project.using_ticket(f"def same(x): return x\nstore(same(Ticket))\n{SEND}(same(Other))")
    assert project.sent() == set()


def test_a_retry_gives_a_class_only_to_the_function_beside_it(project):
    project.using_ticket(f"{RETRY}def ask(x): {SEND}(x)\nretry(ask, Other)\nretry(save, Ticket)")
    assert project.sent() == set()


def test_a_class_method_sends_its_class(project):
    method = f"    @classmethod\n    def extract(cls):\n        {SEND}(cls)\nTicket.extract()"
    assert project.write({"app.py": MODEL + method}).sent() == {"Ticket"}


def test_a_comment_marks_a_class(project):
    project.write({"app.py": MODEL.replace("l):", "l):  # schemalint: sent")})
    assert project.schemas()["Ticket"].calls[0].via == "comment"


def test_workers_give_the_same_result(project, monkeypatch):
    project.using_ticket(FLOWS["nested"] + f"    {SEND}(Ticket)")
    together = project.discover()
    monkeypatch.setattr(projects, "FILES_WORTH_FORKING", 0)
    assert discover([project.root], Config(root=project.root), fork=True) == together
    assert len(together.schemas) == 2


ANSWER = "from pydantic import BaseModel\nclass Reply(BaseModel):\n    answer: int\n"


@pytest.mark.parametrize(
    ("use", "presumed"),
    [
        ("", True),
        ("Reply.model_validate_json(text)", True),
        ("Reply(answer=1)", False),
        ("@app.post('/')\ndef take(body: Reply): ...", False),
        ("class Log(BaseModel):\n    last: Reply\nLog(last=x)", False),
    ],
)
def test_presumed(project, use, presumed):
    assert ("Reply" in project.write({"app.py": ANSWER + use}).schemas()) is presumed
