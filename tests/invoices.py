"""A simulated model that extracts 20 fields, of which five go wrong, each in its own way."""

import json
import random
from dataclasses import dataclass
from statistics import NormalDist, fmean

from tests.worlds import ITEM_SHARE, is_proposal

SOUND, WRONG, MENDED, HARMED = 0.97, 0.6, 0.92, 0.7
TERMS = ["net", "prepaid", "on delivery"]
CITIES = ["Lyon", "Porto", "Graz", "Turin", "Ghent", "Malmo"]
PLAIN = [f"{word}_code" for word in ["buyer", "seller", "bank", "cost", "route", "batch", "plant"]]
COUNTS = [f"{word}_count" for word in ["line", "page", "box", "pallet", "item", "copy", "day"]]
FIELDS = {
    "order_id": "str",
    "issued": "str",  # It reads the month first.
    "city": "str",  # It adds the country.
    "discount": "int | None",  # It invents one.
    "terms": f"Literal{TERMS}",  # It confuses them.
    "total": "int",  # It takes another amount, which only the proposer can see.
    **dict.fromkeys(PLAIN, "str"),
    **dict.fromkeys(COUNTS, "int"),
}
# What a field's part of the schema must say for its fault to be mended.
CURES = {
    "issued": "day before the month",
    "city": "before a comma",
    "discount": "null unless",
    "terms": "sense of",
    "total": "including tax",
}


@dataclass
class Invoices:
    """Unless it is `curable`, the five fields are as often wrong, and nothing mends them."""

    seed: int
    curable: bool = True
    items: int = 200
    insight: float = 0.8  # the chance that the proposer finds the cure

    source = "from typing import Literal\n\nfrom pydantic import BaseModel\n\n\nclass Invoice(BaseModel):\n"  # noqa: E501
    source += "".join(f"    {name}: {kind}\n" for name, kind in FIELDS.items())

    def truth(self, number):
        dice = random.Random(f"row {number}")
        day, month = dice.sample(range(1, 13), 2)
        return {
            "order_id": f"order-{number}",
            "issued": f"2025-{month:02}-{day:02}",
            "city": dice.choice(CITIES),
            "discount": dice.choice([None, dice.randrange(1, 30)]),
            "terms": dice.choice(TERMS),
            "total": dice.randrange(100, 9000),
            **{name: f"{name[0]}{dice.randrange(999)}" for name in PLAIN},
            **{name: dice.randrange(999) for name in COUNTS},
        }

    def rows(self):
        for number in range(self.items):
            truth = self.truth(number)
            year, month, day = truth["issued"].split("-")
            shown = truth | {"issued": f"{day}/{month}/{year}", "terms": None}
            text = " ".join(str(value) for value in shown.values() if value is not None)
            yield {"text": f"{text} Case {number}", **truth}

    def write(self, folder):
        (folder / "app.py").write_text(self.source)
        (folder / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in self.rows()))
        return [f"{folder / 'app.py'}:Invoice", str(folder / "data.jsonl")]

    def chances(self, schema):
        """Of a right value in each field. One cure harms a sound field, and one other edit does."""
        specs = self._specs(schema)
        chances = dict.fromkeys(FIELDS, SOUND) | dict.fromkeys(CURES, WRONG)
        if not self.curable:
            return chances
        chances |= {name: MENDED for name, cure in CURES.items() if cure in str(specs[name][1])}
        dice = random.Random(self.seed)
        culprit, victim, other = dice.choice(list(CURES)), *dice.sample(PLAIN + COUNTS, 2)
        if chances[culprit] == MENDED:
            chances[victim] -= 0.1
        if "discount_quote" in schema["properties"] or "Typical values" in str(specs["city"][1]):
            chances[other] = HARMED
        return chances

    def accuracy(self, schema):
        return fmean(self.chances(schema).values())

    def answer(self, body):
        schema = body["response_format"]["json_schema"]["schema"]
        text = body["messages"][-1]["content"]
        if is_proposal(body):
            return {key: self._propose(text, key) for key in schema["properties"]}
        number, specs = int(text.split()[-1]), self._specs(schema)
        reply = {
            key: ["So."] if spec.get("type") == "array" else "So." * 17
            for key, spec in schema["properties"].items()
        }
        hardness, noise = (random.Random(f"{self.seed} {number} {s}") for s in ("", schema))
        for (name, truth), chance in zip(
            self.truth(number).items(), self.chances(schema).values(), strict=True
        ):
            luck = ITEM_SHARE**0.5 * hardness.gauss() + (1 - ITEM_SHARE) ** 0.5 * noise.gauss()
            value = truth if NormalDist().cdf(luck) < chance else _slip(name, truth)
            key, spec = specs[name]
            reply[key] = spec["enum"][TERMS.index(value)] if "_case'" in str(spec) else value
        return reply

    def _propose(self, question, key):
        sees = random.Random(f"{self.seed} {question}").random() < self.insight
        field = question.partition("Field: ")[2].split()[:1]
        if key == "name":
            return f"{(field or ['the'])[0]}_value" if "Label: " not in question else "terms_case"
        if sees and field == ["total"]:
            return "The amount including tax."
        return "The sense of this label." if sees and key == "meaning" else "Think about it."

    def _specs(self, schema):
        """Each field's key and JSON Schema, under whatever name it is sent."""
        specs, properties = {}, schema["properties"]
        own = [key for key in properties if not key.endswith(("_quote", "_reasoning"))][
            -len(FIELDS) :
        ]
        for name, key in zip(FIELDS, own, strict=True):
            specs[name] = key, properties[key]
        return specs


def _slip(name, truth):
    if name == "issued":
        year, month, day = truth.split("-")
        return f"{year}-{day}-{month}"
    if name == "terms":
        return TERMS[TERMS.index(truth) - 1]
    return f"{truth}, Europe" if isinstance(truth, str) else (truth or 0) + 7
