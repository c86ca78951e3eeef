"""Reaches the model that a program's request is addressed to, and knows it under other names."""

import re
from contextlib import AbstractContextManager
from urllib.parse import urlsplit

from schemalint.errors import SchemalintError
from schemalint.llm.client import open_client
from schemalint.llm.endpoint import Client, Endpoint
from schemalint.llm.places import origin_of
from schemalint.llm.pricing import tariff_for
from schemalint.llm.records import Price
from schemalint.llm.wire_formats import FORMATS, WireFormat

_SNAPSHOT = re.compile(r"[-@:](\d{4}-?\d\d-?\d\d|00\d|latest)(-v\d:\d)?$")


def is_same_model(one: Endpoint, other: Endpoint) -> bool:
    """Whether both ask one model, however each spells it.

    A provider's published name means one model at any address. Any other name, such as
    `default`, means one model only on one server.
    """
    return any(
        _bare(name) == _bare(other_name)
        and (_server(address) == _server(other_address) or tariff_for(_bare(name)) is not None)
        for name, address in one.addresses.items()
        for other_name, other_address in other.addresses.items()
    )


def _bare(model: str) -> str:
    """The name without a gateway's prefix, or the date of a snapshot."""
    return _SNAPSHOT.sub("", model.rpartition("/")[2].lower())


def _server(address: str) -> str:
    """It is empty for the usual address of a provider."""
    origin = origin_of(address).replace("//127.0.0.1", "//localhost")
    return "" if origin in {origin_of(wire.address or "") for wire in FORMATS.values()} else origin


def client_like(
    wire: WireFormat, url: str, model: str, key: str | None, price: Price | None, timeout: float
) -> AbstractContextManager[Client]:
    """It asks the same address with the same key, and no other."""
    parts = urlsplit(url)
    if "/publishers/" in parts.path or "rawpredict" in parts.path.lower():
        raise SchemalintError(f"{model} is on Vertex AI, where its project must be named")
    path = re.sub(f"(?:{wire.path})$", "", parts.path.rstrip("/"))
    prefix = wire.prefix
    if deployment := re.search("(.*)/openai/deployments/([^/]+)", parts.path):
        prefix, path, model = "azure", deployment[1], deployment[2]
    elif prefix in ("anthropic", "gemini"):
        path = path.removesuffix("/v1" if prefix == "anthropic" else "/models")
    address = f"{parts.scheme}://{parts.netloc}{path}"
    return open_client(
        f"{prefix}/{model}", api_base=address, api_key=key, price=price, timeout=timeout
    )
