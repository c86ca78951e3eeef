#!/bin/sh
# Search through a service's own call and apply the winner, all on a copy of service.py.
set -eu
cd "$(dirname "$0")/../.."
here=$PWD/examples/service

mkdir -p .schemalint/service
cd .schemalint/service
# Stored replies belong to an address, and the model is served at a new one each time.
rm -rf run
cp "$here/service.py" .
python "$here/generate.py" --count 150 --seed 0 problems.jsonl

python "$here/serve.py" schemalint optimize service.py:Solution problems.jsonl \
    --call service.py:solve --price 0,0 --timeout 900 --out run --yes "$@"
schemalint apply run --yes
