#!/bin/sh
# Search for better descriptions of an agent's tools and apply them, all on a copy of agent.py.
set -eu
cd "$(dirname "$0")/../.."
here=$PWD/examples/agent

mkdir -p .schemalint/agent
cd .schemalint/agent
touch pyproject.toml # The copy is a project of its own.
cp "$here/agent.py" .
python "$here/generate.py" --count 200 --seed 0 requests.jsonl

schemalint optimize agent.py:TOOLS requests.jsonl --max-tokens 100 --out run --yes \
    --model local/ibm-granite/granite-3.3-2b-instruct \
    --prompt "You are a shop's support agent. Call the one tool that serves the customer's request." "$@"
schemalint apply run --yes
