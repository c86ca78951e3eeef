"""`schemalint server`, driven over its standard streams by a real protocol client."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import pytest
from lsprotocol import types as lsp
from pygls.workspace import TextDocument
from pytest_lsp import client_capabilities, make_test_lsp_client

from tests.lint.project import ANSWER_FIRST

pytestmark = pytest.mark.slow
FIXED = ANSWER_FIRST.replace("answer: int\n    reasoning: str", "reasoning: str\n    answer: int")
SENDER = "from models import Solution\nllm.with_structured_output(Solution)\n"
PROMPT = '''prompt = """Judge the essay below, and reply in JSON with this shape and no other text:
{"verdict": "good" or "bad", "reasoning": "..."}
"""  # the judge
'''


class Editor:
    def __init__(self, client, root):
        self.client, self.root = client, root
        self.texts, self.version = {}, 0

    def uri(self, name):
        return name if ":" in name else (self.root / name).as_uri()

    def id(self, name):
        return lsp.TextDocumentIdentifier(self.uri(name))

    async def type(self, name, text):
        """Open or change a file, and return the code and the start of each of its findings."""
        self.version += 1
        if name in self.texts:
            document = lsp.VersionedTextDocumentIdentifier(self.version, self.uri(name))
            change = lsp.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(
                lsp.DidChangeTextDocumentParams(document, [change])
            )
        else:
            item = lsp.TextDocumentItem(self.uri(name), "python", self.version, text)
            self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        self.texts[name] = text
        return await self.findings(name)

    async def findings(self, name):
        await self.hover(name, 0, 0)  # It is answered after the findings are sent.
        found = self.client.diagnostics[self.uri(name)]
        return [(each.code, each.range.start.line, each.range.start.character) for each in found]

    async def hover(self, name, line, character):
        params = lsp.HoverParams(self.id(name), lsp.Position(line, character))
        found = await self.client.text_document_hover_async(params)
        return found and found.contents.value

    async def actions(self, name, line, **context):
        place, context = lsp.Position(line, 0), lsp.CodeActionContext([], **context)
        params = lsp.CodeActionParams(self.id(name), lsp.Range(place, place), context)
        return list(await self.client.text_document_code_action_async(params))

    def edited(self, name, action):
        changes = action.edit.document_changes
        document = TextDocument(self.uri(name), self.texts[name])
        for edit in reversed(changes[0].edits if changes else action.edit.changes[self.uri(name)]):
            document.apply_change(lsp.TextDocumentContentChangePartial(edit.range, edit.new_text))
        return document.source


@asynccontextmanager
async def editor_in(project, capabilities):
    client = make_test_lsp_client()
    client.feature(lsp.CLIENT_REGISTER_CAPABILITY)(lambda params: None)
    variables = os.environ | {"SCHEMALINT_CACHE_DIR": str(project.root / ".cache")}
    await client.start_io(sys.executable, "-m", "schemalint", "server", env=variables, cwd="/")
    try:
        params = lsp.InitializeParams(capabilities, root_uri=project.root.as_uri())
        await client.initialize_session(params)
        yield Editor(client, project.root)
        await client.shutdown_session()
        assert client._server.returncode == 0
    finally:
        if client._server.returncode is None:
            client._server.kill()
        await client.stop()


def test_open_edit_hover_and_fix(project):
    async def session():
        async with editor_in(project, client_capabilities("visual-studio-code")) as editor:
            assert await editor.type("models.py", FIXED) == []
            assert await editor.type("models.py", ANSWER_FIRST) == [("SCL001", 4, 4)]
            assert "# answer-before-reasoning" in await editor.hover("models.py", 4, 6)
            assert await editor.hover("models.py", 5, 6) is None
            fix, ignore, every = await editor.actions("models.py", 4)
            assert fix.is_preferred and every.kind == "source.fixAll.schemalint"
            assert editor.edited("models.py", fix) == editor.edited("models.py", every) == FIXED
            assert await editor.type("models.py", editor.edited("models.py", ignore)) == []
            assert "# answer-before-reasoning" in await editor.hover("models.py", 4, 45)

            # A file that was never saved sends the class, and takes its fields by position.
            await editor.type("models.py", ANSWER_FIRST)
            await editor.type("app.py", SENDER + "a, b = Solution(**r).model_dump().values()\n")
            (finding,) = editor.client.diagnostics[editor.uri("models.py")]
            assert "presumed" not in finding.message
            fix, _ = await editor.actions("models.py", 4)
            assert "unsafe: app.py:3" in fix.title and not fix.is_preferred
            assert await editor.actions("models.py", 4, only=["source.fixAll"]) == []
            automatic = lsp.CodeActionTriggerKind.Automatic
            fix, *_ = await editor.actions("models.py", 4, trigger_kind=automatic)
            assert fix.edit is None
            fix = await editor.client.code_action_resolve_async(fix)
            assert editor.edited("models.py", fix) == FIXED
            assert "may break other code: app.py:3" in editor.client.messages.pop().message

            editor.client.text_document_did_close(
                lsp.DidCloseTextDocumentParams(editor.id("app.py"))
            )
            await editor.findings("models.py")
            assert "presumed" in editor.client.diagnostics[editor.uri("models.py")][0].message
            assert editor.client.messages == []

    project.write("models.py", FIXED)
    asyncio.run(session())
    assert (project.root / "models.py").read_text() == FIXED


def test_text_as_people_type_it(project):
    async def session():
        async with editor_in(project, lsp.ClientCapabilities()) as editor:
            # Columns count UTF-16 units, and only a newline ends a line.
            tool = (
                '{"properties": {"answer": {"type": "integer"}, "reasoning": {"type": "string"}}}'
            )
            line = f'ask("😀é\u2028", response_format={tool})'
            found = await editor.type("wide.py", f"# \x0c\r\n{line}\r\n")
            assert ("SCL001", 1, line.index('"answer"') + 1) in found

            # Half-typed code keeps its findings, on their new lines, and has no actions.
            await editor.type("models.py", ANSWER_FIRST)
            broken = 'def (x = """\n' + ANSWER_FIRST
            assert await editor.type("models.py", broken) == [("SCL001", 5, 4)]
            assert await editor.actions("models.py", 5) == []
            assert await editor.type("broken.py", ANSWER_FIRST + "    def (") == []

            # A fix keeps the line endings, and a last line that has none.
            await editor.type("models.py", ANSWER_FIRST.rstrip().replace("\n", "\r\n"))
            fix, *_ = await editor.actions("models.py", 4)
            assert editor.edited("models.py", fix) == FIXED.rstrip().replace("\n", "\r\n")

            assert ("SCL001", 1, 2) in await editor.type("untitled:Untitled-1", PROMPT)
            ignore = (await editor.actions("untitled:Untitled-1", 1, only=["quickfix"]))[-1]
            ignored = editor.edited("untitled:Untitled-1", ignore)
            assert ignored == PROMPT[:-1] + "  # schemalint: ignore[answer-before-reasoning]\n"
            assert await editor.type("untitled:Untitled-1", ignored) == []
            assert await editor.type(".venv/site-packages/library.py", ANSWER_FIRST) == []

            # Settings are read again, and a fault in them is told once.
            saved = lsp.DidSaveTextDocumentParams(editor.id("models.py"))
            for settings, count in (
                ("ignore = ['SCL001']", 0),
                ("", 1),
                ("oops = 1", 0),
                ("oops = 1", 0),
            ):
                project.configure(settings)
                editor.client.text_document_did_save(saved)
                assert len(await editor.findings("models.py")) == count
            assert ["unknown setting" in each.message for each in editor.client.messages] == [True]

    project.configure("")
    asyncio.run(session())
