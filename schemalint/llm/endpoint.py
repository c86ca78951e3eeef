"""What an evaluation needs of a model, and the ways in which a call can fail."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from schemalint.errors import SchemalintError
from schemalint.llm.records import Message, Mode, Price, Reply, Request

# A user's message, or a conversation that ends in one.
Input = str | list[Message]
# A worked example: an input, and its answer under the names and in the order of the schema.
Shot = tuple[Input, dict[str, Any]]


class TransientError(SchemalintError):
    """The call failed on the way (429, 5xx, a timeout), and the same request may work later."""

    def __init__(
        self, message: str, retry_after: float | None = None, *, may_be_billed: bool = False
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.may_be_billed = may_be_billed  # the model may have answered, though nothing arrived


class EndpointDown(TransientError):
    """Nothing accepts connections at the address, so the request was neither sent nor billed."""


class CutOff(TransientError):
    """The reply ran into a limit that we chose, and not the user. It is paid for, but no answer."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__(message, 0.0)
        self.reply = reply


class RequestLost(SchemalintError):
    """The worker that held the request has ended. Whoever still wants the reply asks again."""

    def __init__(self, *, sent: bool) -> None:
        super().__init__("the worker that held the request has ended")
        self.sent = sent


class RequestRejected(SchemalintError):
    """The provider will not take this schema or request. Others may work."""


class FatalProviderError(SchemalintError):
    """No request can work: a bad or missing key, an unknown model, no credit left."""

    sent = True  # false if it was stopped on this machine, and so is no call


class UnsupportedMode(SchemalintError):
    """The backend lacks this mode, or can't express this schema in it."""


class Endpoint(Protocol):
    """Where requests go."""

    @property
    def model(self) -> str:
        """The name that the user gave."""

    @property
    def price(self) -> Price | None:
        """None when unknown, which is never the same as free."""

    @property
    def addresses(self) -> Mapping[str, str]:
        """Each model that answers the schema, with its address, or "" for its provider's own."""

    def place(self, request: Request) -> str:
        """A digest of where this request goes. A stored reply belongs to both."""

    async def send(self, request: Request) -> Reply:
        """One HTTP request. Raises TransientError, RequestRejected or FatalProviderError."""

    def worst_cost(self, request: Request) -> float | None:
        """The most that sending this can cost, in US dollars. None when the price is unknown."""

    def limited(self, request: Request, tokens: int) -> Request | None:
        """The request with at most so many tokens of output. None if that would not lower it."""

    def prepare(self) -> None:
        """Check for a key, or fetch and load the embedded model. `send` does it if need be."""

    def close(self) -> None:
        """Stop the embedded model, if it is running."""


class Client(Endpoint, Protocol):
    """An endpoint whose requests we write."""

    def build(
        self,
        json_schema: dict[str, Any],
        name: str,
        mode: Mode,
        prompt: str | None,
        input: Input,
        shots: Sequence[Shot] = (),
        effort: str | None = None,
    ) -> Request:
        """The request for one input. Pure; raises UnsupportedMode."""
