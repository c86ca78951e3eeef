"""A shop's support agent. Its tools are named and described as its back office knows them."""

import json

from openai import OpenAI

PROMPT = "You are a shop's support agent. Call the one tool that serves the customer's request."
ORDER = {
    "type": "object",
    "properties": {"order": {"type": "integer", "description": "The order's number."}},
    "required": ["order"],
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "order_status",
            "description": "Look up an order in the logistics system.",
            "parameters": ORDER,
        },
    },
    {
        "type": "function",
        "function": {
            "name": "order_document",
            "description": "Look up an order in the finance system.",
            "parameters": ORDER,
        },
    },
    {
        "type": "function",
        "function": {
            "name": "void_order",
            "description": "Reverse an order before fulfilment.",
            "parameters": ORDER,
        },
    },
    {
        "type": "function",
        "function": {
            "name": "open_rma",
            "description": "Reverse an order after fulfilment.",
            "parameters": ORDER,
        },
    },
]
REPLIES = {
    "order_status": "Order {order} is on its way.",
    "order_document": "We have sent you the invoice for order {order}.",
    "void_order": "Order {order} is cancelled.",
    "open_rma": "We have sent you a return label for order {order}.",
}


def answer(request: str) -> str:
    completion = OpenAI().chat.completions.create(
        model="gpt-4o-mini",
        messages=[{"role": "system", "content": PROMPT}, {"role": "user", "content": request}],
        tools=TOOLS,
    )
    message = completion.choices[0].message
    for call in message.tool_calls or []:
        return REPLIES[call.function.name].format(**json.loads(call.function.arguments))
    return message.content
