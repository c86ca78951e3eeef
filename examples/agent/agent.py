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
            "name": "oms_lookup",
            "description": "Look up an order in the OMS.",
            "parameters": ORDER,
        },
    },
    {
        "type": "function",
        "function": {
            "name": "erp_lookup",
            "description": "Look up an order in the ERP.",
            "parameters": ORDER,
        },
    },
    {
        "type": "function",
        "function": {
            "name": "reverse_order",
            "description": "Reverse an order.",
            "parameters": ORDER,
        },
    },
    {
        "type": "function",
        "function": {
            "name": "reverse_fulfilment",
            "description": "Reverse a fulfilment.",
            "parameters": ORDER,
        },
    },
]
REPLIES = {
    "oms_lookup": "Order {order} is on its way.",
    "erp_lookup": "We have sent you the invoice for order {order}.",
    "reverse_order": "Order {order} is cancelled.",
    "reverse_fulfilment": "We have sent you a return label for order {order}.",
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
