"""Reaches the model that a program's request is addressed to, and knows it under other names."""

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from urllib.parse import parse_qsl, urlsplit

from schemalint.errors import SchemalintError
from schemalint.llm.client import open_client
from schemalint.llm.endpoint import Client, Endpoint
from schemalint.llm.places import lasting, origin_of
from schemalint.llm.pricing import tariff_for
from schemalint.llm.records import Price, Request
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
    wire: WireFormat,
    url: str,
    model: str,
    key: str | None,
    price: Price | None,
    timeout: float,
    headers: Iterable[tuple[str, str]] = (),
) -> AbstractContextManager[Client]:
    """It asks the same address with the same key and headers, and no other."""
    parts, sent = urlsplit(url), lasting(headers)
    if re.search("/publishers/|/locations/|rawpredict", parts.path, re.I):
        raise SchemalintError(f"{model} is on Vertex AI, where its project must be named")
    path = re.sub(f"(?:{wire.path})$", "", parts.path.rstrip("/"))
    prefix, version = wire.prefix, dict(parse_qsl(parts.query)).get("api-version")
    access: Request = {"api_key": key} if key else {}
    azure = re.fullmatch("(.*)/openai(?:/deployments/([^/]+).*|/responses)", parts.path)
    if azure and (azure[2] or version):
        prefix, path, model = "azure", azure[1], azure[2] or model
        if f"Bearer {key}" in sent.values() and "api-key" not in map(str.lower, sent):
            access = {"azure_ad_token": key}  # an Entra token
        access["api_version"] = version
    elif prefix in ("anthropic", "gemini"):
        path = path.removesuffix("/v1" if prefix == "anthropic" else "/models")
    # litellm writes a key into the provider's usual header itself.
    usual = {"api-key", "authorization"} if prefix == "azure" else wire.headers("key", {})
    if others := {n: v for n, v in sent.items() if n.lower() not in map(str.lower, usual)}:
        access["extra_headers"] = others
    address = f"{parts.scheme}://{parts.netloc}{path}"
    return open_client(
        f"{prefix}/{model}", api_base=address, access=access, price=price, timeout=timeout
    )
