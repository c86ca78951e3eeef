"""Solve a word problem with an LLM.

python solve.py "QUESTION"    ask the model; needs OPENAI_API_KEY
python solve.py               print the schema that the model would answer in
"""

import json
import sys
from pathlib import Path

from openai import OpenAI
from pydantic import BaseModel


class Solution(BaseModel):
    answer: int


def solve(question: str) -> int:
    prompt = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")
    completion = OpenAI().chat.completions.parse(
        model="gpt-5.4-mini",
        messages=[{"role": "system", "content": prompt}, {"role": "user", "content": question}],
        response_format=Solution,
    )
    return completion.choices[0].message.parsed.answer


def main() -> None:
    if len(sys.argv) > 1:
        print(solve(sys.argv[1]))
    else:
        print(json.dumps(Solution.model_json_schema()))


if __name__ == "__main__":
    main()
