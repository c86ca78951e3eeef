"""A tool in JSON Schema is read against its handler, its own words and the prompt."""

import pytest

TEXT = {"type": "string"}
UNREAD, NEEDS = "unread-parameter", "handler-needs-more"
CONTRADICTS = "text-contradicts-schema"


def parameters(required=("city",), **more):
    properties = {"city": TEXT, **(more or {"area": TEXT})}
    return {"type": "object", "properties": properties, "required": list(required)}


def request(schema, prompt="Help the guest.", others=()):
    tools = [
        {"name": name, "description": f"Run {name}.", "input_schema": schema}
        for name in ("find_room", *others)
    ]
    call = f"anthropic.Anthropic().messages.create(system={prompt!r}, tools={tools!r})"
    return f"import anthropic\n{call}\n"


@pytest.mark.parametrize(
    "head",
    [
        "def find_room(args):\n    ",
        "def run(name, args):\n  if name == 'find_room':\n    ",
        "def run(name, args):\n  match name:\n    case 'find_room':\n      ",
    ],
)
@pytest.mark.parametrize("file", ["app.py", "handlers.py"])
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("args['city'], args.get('area')", []),
        ("args['city']", [UNREAD]),
        ("args['city'], args", []),
        ("args['city'], args['area']", [NEEDS]),
        ("args['city'], args['area'] if 'area' in args else None", []),
        ("args['city'], args.get('area'), args.get('stars')", [NEEDS]),
        ("args['city'], args.get('area') or args.get('region')", []),
        ("args['city'], args.get('area'), args['user_id']", []),
    ],
)
def test_a_handler_that_takes_a_dict(project, head, file, given, expected):
    files = {"app.py": request(parameters()), "handlers.py": ""}
    files[file] += f"{head}return search({given})\n"
    for name, text in files.items():
        project.write(name, text)
    assert project.rules() == expected


@pytest.mark.parametrize(
    ("signature", "given", "expected"),
    [
        ("city, area=None", "city, area", []),
        ("city, area", "city, area", [NEEDS]),
        ("city, area=None", "city", [UNREAD]),
        ("city, **kwargs", "city, **kwargs", []),
    ],
)
def test_a_handler_that_takes_parameters(project, signature, given, expected):
    body = f"def find_room({signature}):\n  log()\n  rooms = search({given})\n  return rooms\n"
    project.write("app.py", request(parameters()) + body)
    assert project.rules() == expected


def test_a_handler_in_the_class_of_the_schema(project):
    method = "def execute(self, **kwargs): return kwargs['city'], kwargs.get('stars')"
    tool = "{'name': NAME, 'description': 'Find a room.', 'input_schema': Find.input_schema}"
    project.write("app.py", f"class Find:\n  input_schema = {parameters()}\n  {method}\n{tool}\n")
    assert project.rules() == [NEEDS, UNREAD]


@pytest.mark.parametrize(
    ("name", "member", "expected"),
    [
        ("area", {**TEXT, "description": "Defaults to `all`."}, [CONTRADICTS]),
        ("area", {**TEXT, "description": "If not specified, all are searched."}, [CONTRADICTS]),
        ("area", {**TEXT, "description": "If not given, ask the guest."}, []),
        ("area", {"type": ["string", "null"], "description": "Defaults to `all`."}, []),
        ("nights", {"type": "integer", "description": "At most 14."}, []),
        ("guests", {"type": "array", "items": {}}, ["vague-parameter"]),
        ("start_line", {"type": "integer"}, ["unstated-unit"]),
        ("start_line", {"type": "integer", "description": "It is 1-based."}, []),
        ("room_index", {"type": "integer"}, []),
    ],
)
def test_a_required_parameter(project, name, member, expected):
    project.write("app.py", request(parameters(["city", name], **{name: member})))
    assert project.rules() == expected


@pytest.mark.parametrize(
    ("prompt", "count"),
    [
        ("Tools:\n- find_room: seek\n- book_room: book\n- cancel_room: undo", 1),
        ("Use the `cancel_room` tool to undo it.", 1),
        ("Tools:\n- find_room: seek\n- book_room: book", 0),
        ("Use the right tool, and give the room_number.", 0),
    ],
)
def test_a_tool_that_only_the_prompt_has(project, prompt, count):
    project.write("app.py", request(parameters(), prompt, ["book_room"]))
    assert project.rules() == ["tool-not-offered"] * count


def test_another_decorator_may_read_a_parameter(project):
    head = "from langchain_core.tools import tool\n@tool\n@signed_in\ndef rooms(city, guest):"
    project.write("app.py", f"{head}\n  'Find rooms.'\n  found = search(city)\n  return found\n")
    assert project.rules() == []
