"""What the run and its workers tell each other. A request's headers stay in memory."""

import os
import socket
import sysconfig
import traceback
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

from schemalint.callers.own_function.seal import Seal
from schemalint.errors import SchemalintError

# A worker's environment says where the run listens, and the key that it asks for.
ADDRESS_VARIABLE, KEY_VARIABLE = "SCHEMALINT_WORKER_ADDRESS", "SCHEMALINT_WORKER_KEY"
# A process that the function starts finds its worker's process id here.
WORKER_VARIABLE = "SCHEMALINT_WORKER_PID"
OUR_CODE = str(Path(__file__).parents[2]) + os.sep


@dataclass(frozen=True)
class Hello:
    """The first message of a worker, or of a process that its function started."""

    pid: int
    worker: int


@dataclass(frozen=True)
class Load:
    """Import the function, with `overlay`'s text in place of those files'."""

    path: str
    name: str
    overlay: dict[str, str]
    search_path: list[str]
    startup: str  # a folder whose `sitecustomize` joins child processes to the run
    first_step: bool  # True ends each call at its request, so that no tool runs
    relays: bool = True  # False lets every request pass
    seal: Seal | None = None


@dataclass(frozen=True)
class Sealed:
    """The kernel now holds the worker's connections. A file descriptor follows."""


def socket_of(connection: Connection) -> socket.socket:
    """For a descriptor, since `multiprocessing` sends one in a way that changed in Python 3.14."""
    return socket.socket(fileno=os.dup(connection.fileno()))


@dataclass(frozen=True)
class Missed:
    """The program has tried to read an attribute that a Pydantic model does not have."""

    path: str  # such as "Ticket.rationale"


@dataclass(frozen=True)
class Blocked:
    """The seal stopped the function from doing something, such as "connect to 10.0.0.1:443"."""

    action: str


@dataclass(frozen=True)
class Imported:
    required: list[str]  # the function's parameters
    optional: list[str]
    returns_nothing: bool = False


@dataclass(frozen=True)
class TakeSurvey:
    pass


@dataclass
class Survey:
    """What a worker has imported and read so far."""

    project_files: list[str] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    files_read: list[str] = field(default_factory=list)  # folders too
    reads_elsewhere: bool = False  # from a database, another service or another program
    shares_a_file: bool = False  # it overwrites a file and reads it, as another worker would
    holds_lock: bool = False  # on a SQLite file, which another worker then could not write to


@dataclass(frozen=True)
class Preload:
    """Import these libraries, and then fork a worker on each `Fork`."""

    libraries: list[str]
    environment: dict[str, str]


@dataclass(frozen=True)
class Fork:
    pass


@dataclass(frozen=True)
class RunRow:
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Returned:
    value: Any  # JSON data, under attribute names


@dataclass(frozen=True)
class Raised:
    kinds: list[str]  # the class names of the exception and of its causes
    summary: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        """The traceback leaves out our frames and the import system's."""
        if isinstance(error, SchemalintError):
            return cls([type(error).__name__], str(error), str(error))
        described = traceback.TracebackException.from_exception(error)
        hidden = (OUR_CODE, "<frozen ", sysconfig.get_path("stdlib") + os.sep + "importlib")
        described.stack[:] = [f for f in described.stack if not f.filename.startswith(hidden)]
        causes = [error]
        for each in causes:
            inner = [each.__cause__ or each.__context__, *getattr(each, "exceptions", ())]
            causes += [c for c in inner if isinstance(c, BaseException) and c not in causes]
        kinds = [kind.__name__ for each in causes for kind in type(each).__mro__]
        return cls(kinds, f"{kinds[0]}: {error}", "".join(described.format()).rstrip())


@dataclass(frozen=True)
class Intercepted:
    """A POST of a JSON object, which waits until the run says whether it is for a model."""

    number: int
    url: str
    body: dict[str, Any]
    headers: list[tuple[str, str]] = field(repr=False)


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    content: bytes


@dataclass(frozen=True)
class Send:
    """Send an intercepted request with its own client and credentials, and answer with `Sent`."""

    number: int
    attempt: int
    content: bytes | None = None  # in place of its own body


@dataclass(frozen=True)
class Sent:
    attempt: int
    outcome: Response | Raised | None  # None if the request could no longer be sent


@dataclass(frozen=True)
class Resume:
    """Give the function a response, let other traffic pass, or end the call at this request."""

    number: int
    outcome: Response | Literal["pass", "abandon", "outside a call"]
