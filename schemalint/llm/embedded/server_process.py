"""The program that runs llama.cpp's server for one model.

It reads a line of settings, prints its address, and ends when its input closes. A process can
serve only one model: llama.cpp caches a grammar's tokenizer by memory address, so a second model
could be given that of the first.
"""

import json
import os
import sys
from pathlib import Path


def main() -> None:
    # OpenMP's threads otherwise spin for so long that any other work starves the model.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    import xllamacpp

    settings = json.loads(sys.stdin.readline())
    params = xllamacpp.CommonParams()
    params.model.path = settings.pop("path")
    if not settings.pop("flash_attention"):
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    for name, value in settings.items():
        setattr(params, name, value)
    server = xllamacpp.Server(params)
    with Path(os.devnull).open("w") as nowhere:  # nobody reads the errors' pipe from now on
        os.dup2(nowhere.fileno(), sys.stderr.fileno())
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)  # without waiting for replies that nobody will read


if __name__ == "__main__":
    main()
