"""Write made-up requests to a shop, each with the call that serves it."""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from generating import Row, main

THINGS = [
    *("kettle", "desk lamp", "rain jacket", "keyboard", "tent", "blender", "backpack", "rug"),
    *("bike helmet", "frying pan", "monitor", "armchair", "suitcase", "drill", "camera", "duvet"),
]
# A request joins a reason and a wish, in either order.
REASONS = {
    "oms_lookup": [
        "My {thing} has not arrived yet.",
        "I have waited a week for the {thing}.",
        "The courier never came with my {thing}.",
        "I need to be at home when the {thing} is delivered.",
        "The {thing} was shipped on Monday.",
        "There is no news about the delivery of my {thing}.",
    ],
    "erp_lookup": [
        "I bought the {thing} for my company.",
        "My accountant asks what I paid for the {thing}.",
        "I want to claim the {thing} as an expense.",
        "The tax office wants to see the VAT on the {thing}.",
        "I have lost the bill for my {thing}.",
        "My insurer needs the price of the {thing} in writing.",
    ],
    "reverse_order": [
        "I ordered the {thing} by mistake a minute ago.",
        "I have changed my mind about the {thing}.",
        "I just clicked twice and bought a second {thing}.",
        "I found a cheaper {thing} right after paying.",
        "A friend is lending me a {thing}, so I no longer need one.",
        "My child bought a {thing} with my card this morning.",
    ],
    "reverse_fulfilment": [
        "The {thing} arrived broken.",
        "The {thing} that you sent is the wrong colour.",
        "My {thing} was faulty when I unpacked it.",
        "The {thing} came with parts missing.",
        "I tried the {thing} and it is too small.",
        "The {thing} was scratched and damaged in the box.",
    ],
}
WISHES = {
    "oms_lookup": [
        "Where is order {order}?",
        "Can you track order {order}?",
        "When will order {order} arrive?",
        "How far has the parcel for order {order} got?",
    ],
    "erp_lookup": [
        "Please send the invoice for order {order}.",
        "Can I have a receipt for order {order}?",
        "Email me proof of payment for order {order}.",
        "I need a copy of the invoice of order {order}.",
    ],
    "reverse_order": [
        "Please cancel order {order}.",
        "Can you stop order {order}?",
        "Do not send order {order}.",
        "I would like order {order} to be cancelled.",
    ],
    "reverse_fulfilment": [
        "I want to return order {order}.",
        "How do I send order {order} back?",
        "Please give me a return label for order {order}.",
        "Take order {order} back and refund me.",
    ],
}


def make_row(rng: random.Random) -> Row:
    tool, order = rng.choice(list(WISHES)), rng.randint(1000, 9999)
    sentences = rng.sample([rng.choice(REASONS[tool]), rng.choice(WISHES[tool])], 2)
    request = " ".join(sentences).format(thing=rng.choice(THINGS), order=order)
    return {"request": request, "tool": tool, "arguments": {"order": order}}


if __name__ == "__main__":
    main(make_row, __doc__)
