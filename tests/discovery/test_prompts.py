"""JSON shapes that prompts spell out, and DSPy signatures."""

import random

import pytest

from schemalint.discovery.prompt_schemas import shapes_in

SHAPES = [
    """prompt = 'Reply as: {"verdict": "good" or "bad", "why": "your reasons"}' """,
    """prompt = f'Judge {x}. Reply as: {{"verdict": "good|bad", "why": "<reasons>"}}' """,
    '''PROMPT = """Format:\n{{\n  "verdict": <good/bad>\n  "why": <say why (briefly)>\n}}"""''',
    '''prompt = "Return JSON: {\\"verdict\\": \\"good\\" | \\"bad\\", \\"why\\": string}"''',
    """prompt = ("Answer so:\\n{\\n" ' "verdict": "good|bad", // pick\\n' ' "why": ""}')""",
    """prompt = "\\n".join(["Answer so:", "{", '"verdict": "good|bad",', '"why": "..."', "}"])""",
    '''prompt = "Output {'verdict': 'good' or 'bad', 'why': 'because'} and no more"''',
    '''prompt = """Give JSON with keys:\n- "verdict": good or bad\n- "why": your reasons"""''',
    """prompt = '请返回JSON格式{"verdict":"good|bad","why":"理由"}' """,
    """prompt = '生成JSON,包含字段:\\n1. verdict: good/bad\\n   - 一个\\n2. why: the reasons'""",
    """S = '{"verdict": "good|bad", "why": "..."}'\nask([{"role": "user", "content": a + S}])""",
    '''def brief():
        return """You judge essays for a school, one at a time. Respond with JSON only:
        [{"verdict": "good|bad", "why": "..."}, ...]"""''',
    '''prompt = """Follow this JSON Schema: {"type": "object", "properties": {
        "verdict": {"enum": ["good", "bad"]}, "why": {"type": "string"}}}"""''',
]
NO_SHAPES = [
    """reply = '{"verdict": "good", "why": "fine"}' """,
    """ask([{"role": "assistant", "content": '{"verdict": "good", "why": "fine"}'}])""",
    """prompt = f'Summarize the result {{"name": "{name}", "age": {age}}} in a line' """,
    '''prompt = """Write a reply to this.\nInput: {"name": "...", "age": 3}"""''',
    '''prompt = "Return code that ends in data = {'loss': [], 'steps': []} please"''',
    '''prompt = "Return a page with the style p { color: red, margin: 0 } in it"''',
    '''def f():\n    """Return the answer as JSON, as in {"ok": true, "id": ...}"""''',
    """raise ValueError('The prompt must return JSON of the form {"ok": true, "id": ...}')""",
]


@pytest.mark.parametrize("code", SHAPES)
def test_a_shape_is_read_with_the_place_of_each_key(project, code):
    (schema,) = project.write({"app.py": code.encode()}).discover().schemas
    verdict, why = schema.fields
    assert (schema.kind, schema.calls[0].channel) == ("prompt", "prompt")
    assert (verdict.type.labels, why.type.kind) == (("good", "bad"), "str")
    for field in schema.fields:
        line = code.split("\n")[field.place.line - 1]
        assert line[field.place.column - 1 :].startswith(field.name)


@pytest.mark.parametrize("code", NO_SHAPES)
def test_other_json_in_strings_is_left_alone(project, code):
    assert project.write({"app.py": code.encode()}).schemas() == {}


def test_an_object_in_a_shape_is_a_nested_schema(project):
    code = """prompt = 'Reply as: {"rows": [{"score": 0.5, "ok": true}, ...], "count": <1-5>}' """
    found = project.write({"app.py": code}).schemas()
    assert [field.type.kind for field in found["prompt"].fields] == ["list", "int"]
    assert [field.type.kind for field in found["rows"].fields] == ["float", "bool"]
    assert found["rows"].parents == (found["prompt"].place,)


def test_any_text_is_parsed_to_spans_that_lie_in_order():
    pieces = ["{", "}", "{{", "[", "]", '"a": ', "b: ", ",", "\n", '"', "<", ">", "//", "...", " x"]
    chance = random.Random(0)
    count = 0
    for _ in range(2000):
        text = '{"k": ' + "".join(chance.choices(pieces, k=12)) + "}"
        for shape in (inner for outer in shapes_in(text) for inner in outer.walk()):
            ends = [at for entry in shape.entries for at in (entry.start, entry.end)]
            assert [shape.start, *ends, shape.end] == sorted([shape.start, *ends, shape.end])
            count += 1
    assert count > 100


def test_a_signature_has_its_outputs_as_fields(project):
    code = """
        import dspy
        class Base(dspy.Signature):
            essay = dspy.InputField()
            marks: int = dspy.OutputField(desc="Out of ten.")
        class Grade(Base):
            note = dspy.OutputField()
        dspy.ChainOfThought(Grade)
    """
    schema = project.write({"app.py": code}).schemas()["Grade"]
    fields = [(f.name, f.type.kind, f.description, f.required) for f in schema.fields]
    assert fields == [("marks", "int", "Out of ten.", True), ("note", "str", None, True)]
    assert schema.calls[0].options == (("module", "ChainOfThought"),)


def test_a_signature_may_be_a_string(project):
    code = 'import dspy\ngrade = dspy.Predict("essay -> marks: dict[str, int], note")\nx = "a -> b"'
    (schema,) = project.write({"app.py": code}).discover().schemas
    fields = [(f.name, f.type.kind, f.place.column) for f in schema.fields]
    assert (schema.name, fields) == ("grade", [("marks", "dict", 32), ("note", "str", 55)])
