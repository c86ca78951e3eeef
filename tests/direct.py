"""Runs a search on a simulated model in this process, with no HTTP and no litellm."""

import asyncio
import json

from schemalint.llm.providers import provider_for
from schemalint.llm.records import Reply
from schemalint.runs.options import RunOptions
from schemalint.runs.task import open_task
from schemalint.search.job import Job
from schemalint.search.optimizer import run_search
from schemalint.search.options import SearchOptions
from schemalint.targets.target import load_target
from schemalint.targets.variant import Variant
from tests.simulated import offers_tools


class DirectClient:
    model = "simulated"
    price = None
    address = ""

    def __init__(self, answer):
        self.answer = answer
        self.requests = []

    def build(self, json_schema, name, mode, prompt, input, shots=(), effort=None):
        provider = provider_for("hosted_vllm/simulated")
        return provider.arguments(json_schema, name, mode, prompt, input, shots)

    @property
    def addresses(self):
        return {self.model: self.address}

    def place(self, request):
        return self.address

    def worst_cost(self, request):
        return None

    def limited(self, request, tokens):
        return None

    async def send(self, request):
        self.requests.append(request)
        text = json.dumps(answer := self.answer(request))
        calls = [(name, json.dumps(x)) for name, x in answer] if offers_tools(request) else []
        tokens = len(json.dumps(request)) // 8
        return Reply(text=text, calls=calls, input_tokens=tokens, output_tokens=len(text) // 4)


def search(target, rows, client, search=None, **options):
    run = RunOptions(model=client.model, **options)
    with open_task(target, rows, run, client=client) as task:
        return asyncio.run(run_search(Job(task, search or SearchOptions())))


class _Unwritten(Variant):
    def validate(self, data):
        values = ((f, data[f.wire_name]) for f in self.schema.root.fields if f.wire_name in data)
        return {f.name: f.renamed_labels.get(v, v) if f.renamed_labels else v for f, v in values}


def quick_subject_of(world, folder):
    """Its candidates are never written as source and loaded, which is half of a search's time."""
    target = subject_of(world, folder)
    target.variant = lambda edits=(): _Unwritten(tuple(edits), target.schema.edited(edits))
    findings = target.findings()
    target.findings = lambda: findings
    return target


def subject_of(world, folder):
    return load_target(world.write(folder)[0])
