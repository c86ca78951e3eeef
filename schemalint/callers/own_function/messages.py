"""What the run and its workers tell each other. No header of a request is among it."""

from dataclasses import dataclass, field
from typing import Any

# Set in a worker's environment: where the run listens, and the key that it asks for.
ADDRESS_VARIABLE, KEY_VARIABLE = "SCHEMALINT_WORKER_ADDRESS", "SCHEMALINT_WORKER_KEY"


@dataclass(frozen=True)
class Load:
    """Import the function, with `overlay`'s text in place of those files'."""

    path: str
    name: str
    overlay: dict[str, str]
    search_path: list[str]
    relays: bool = True  # False lets every request pass


@dataclass(frozen=True)
class Loaded:
    required: list[str]  # the function's parameters
    optional: list[str]


@dataclass(frozen=True)
class Imports:
    """What a worker has imported. Sent to a new one, it has that import the libraries too."""

    project_files: list[str] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ListImports:
    pass


@dataclass(frozen=True)
class Fork:
    pass


@dataclass(frozen=True)
class Call:
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Returned:
    value: Any  # JSON data, under attribute names


@dataclass(frozen=True)
class Raised:
    kinds: list[str]  # the class names of the exception and of its causes
    summary: str
    traceback: str


@dataclass(frozen=True)
class Intercepted:
    """A request to a model that waits in a worker."""

    number: int
    url: str
    body: dict[str, Any]
    route: dict[str, str]  # digests of the headers that may choose the model
    key: str | None = field(repr=False)  # for the proposer's calls to the same address


@dataclass(frozen=True)
class Send:
    """Send an intercepted request, with its own client and credentials, and report the response."""

    number: int


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    content: bytes


@dataclass(frozen=True)
class Resume:
    """Give the function a response to its request. With None, abandon the call."""

    number: int
    response: Response | None
