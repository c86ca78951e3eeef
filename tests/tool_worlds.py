"""A simulated agent with twelve tools, whose chance of the right call is known for any list.

Two pairs of tools have vague descriptions, and it tosses a coin between them. It gets a request
right if that tool's description has the request's topic and its sibling's does not. If only the
sibling's has it, it is misled. No wording cures its other slips. As a proposer, it reads the topics
off the requests that it is shown, and one time in five it gives the sibling's.
"""

import json
import random
import re
from dataclasses import dataclass
from statistics import NormalDist, fmean

from tests.worlds import ITEM_SHARE

TOPICS = {
    "refund_order": ["reimbursement", "repayment", "chargeback"],
    "cancel_order": ["withdrawal", "annulment", "stoppage"],
    "search_docs": ["manual", "tutorial", "handbook"],
    "search_tickets": ["complaint", "incident", "outage"],
    "track_parcel": ["courier", "shipment", "delivery"],
    "reset_password": ["login", "lockout", "credentials"],
    "send_invoice": ["receipt", "billing", "statement"],
    "book_repair": ["technician", "breakage", "servicing"],
    "change_address": ["relocation", "postcode", "residence"],
    "check_stock": ["availability", "inventory", "warehouse"],
    "add_voucher": ["coupon", "discount", "promotion"],
    "close_account": ["deletion", "departure", "erasure"],
}
PAIRS = {
    ("refund_order", "cancel_order"): "Handle an order.",
    ("search_docs", "search_tickets"): "Search.",
}
SIBLINGS = {a: b for pair in PAIRS for a, b in (pair, pair[::-1])}
SURE, TOSS, MISLED = 0.98, 0.5, 0.2  # the chances of the right tool
RIGHT_ARGUMENTS, INSIGHT = 0.92, 0.8
_OPENINGS = ["I need help with a", "Please see to my", "Can you look into the", "It is about a"]
_FILLERS = [
    "today",
    "soon",
    "again",
    "urgently",
    "first",
    "quickly",
    "properly",
    "finally",
    "tomorrow",
    "kindly",
]


def tools():
    vague = {name: text for pair, text in PAIRS.items() for name in pair}
    fields = {"number": {"type": "integer"}, "urgent": {"type": "boolean"}}
    return [
        {
            "type": "function",
            "function": {
                "name": name,
                "description": vague.get(name, name.replace("_", " ").capitalize() + "."),
                "parameters": {"type": "object", "properties": fields, "required": ["number"]},
            },
        }
        for name in TOPICS
    ]


@dataclass
class Agent:
    seed: int = 0
    curable: bool = True
    items: int = 600

    def __post_init__(self):
        dice, self._rows = random.Random(f"{self.seed} rows"), {}
        for number in range(100, 100 + self.items):
            tool = dice.choice(list(TOPICS))
            topic, how = dice.choice(TOPICS[tool]), " ".join(dice.sample(_FILLERS, 3))
            text = f"{dice.choice(_OPENINGS)} {topic} {how}, case {number}"
            self._rows[text] = tool, topic, number

    def rows(self):
        return [
            {"text": text, "tool": tool, "arguments": {"number": number}}
            for text, (tool, _, number) in self._rows.items()
        ]

    def chance(self, listed, tool, topic):
        if tool not in SIBLINGS:
            return SURE
        plain = (each.get("function", each) for each in listed)
        texts = {each["name"]: each.get("description", "") for each in plain}
        own, other = (topic in texts[name] and self.curable for name in (tool, SIBLINGS[tool]))
        return TOSS if own == other else SURE if own else MISLED

    def accuracy(self, listed):
        return fmean(self.chance(listed, tool, topic) for tool in TOPICS for topic in TOPICS[tool])

    def answer(self, body):
        """A list of calls, each a name with its arguments, or else a proposer's JSON."""
        text = body["messages"][-1]["content"]
        if text not in self._rows:
            return self.propose(text, random.Random(f"{self.seed} {text}"))
        tool, topic, number = self._rows[text]
        own, fresh = (
            random.Random(f"{self.seed} {number} {x}") for x in ("", json.dumps(body["tools"]))
        )

        def luck():
            return NormalDist().cdf(
                ITEM_SHARE**0.5 * own.gauss() + (1 - ITEM_SHARE) ** 0.5 * fresh.gauss()
            )

        is_right, is_filled = (
            luck() < self.chance(body["tools"], tool, topic),
            luck() < RIGHT_ARGUMENTS,
        )
        wrong = SIBLINGS.get(tool) or own.choice([name for name in TOPICS if name != tool])
        return [(tool if is_right else wrong, {"number": number + (not is_filled)})]

    def propose(self, question, dice):
        tool = next(iter(re.findall("|".join(TOPICS), question)), None)
        about = tool if dice.random() < INSIGHT else SIBLINGS.get(tool)
        topics = [topic for topic in TOPICS.get(about, ()) if topic in question]
        text = f"Use it for a {' or '.join(topics)}." if topics else "Think about it."
        return dict.fromkeys(("description", "meaning", "rule"), text)
