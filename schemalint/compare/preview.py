"""What an `eval` would send and cost, worked out without sending anything."""

from dataclasses import dataclass, field

from schemalint.compare.gate import Gate
from schemalint.compare.plan import GridPlan
from schemalint.compare.rates import total_cost
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import Endpoint, UnsupportedMode
from schemalint.llm.records import Request
from schemalint.llm.secrets import hide_secrets
from schemalint.runs.dispatcher import request_key, require_price
from schemalint.runs.session import likely_cost


@dataclass
class Preview:
    """Retries and re-asks come on top."""

    calls: int = 0
    stored: int = 0  # the requests that are answered already
    cost: float | None = 0.0
    worst_cost: float | None = 0.0
    first_request: Request | None = None
    unsupported: list[str] = field(default_factory=list)

    def add(self, client: Endpoint, request: Request, times: int) -> None:
        self.calls += times
        self.first_request = self.first_request or hide_secrets(request)
        self.cost = total_cost([self.cost, *[likely_cost(client, request)] * times])
        self.worst_cost = total_cost([self.worst_cost, *[client.worst_cost(request)] * times])


def preview_grid(plan: GridPlan, *, exact: bool = True) -> Preview:
    """Unless it must be `exact`, the user's function is judged by one row."""
    Gate(plan)  # refuses a baseline that does not fit
    preview, seen = Preview(), set[str]()
    with plan.open_store(preview=True) as store:
        # The function has side effects, so it is not run on every row to find an empty store.
        by_one_row = plan.task.caller.kind == "call" and (store.is_empty or not exact)
        alike = len(plan.items) if by_one_row else 1
        for cell in plan.cells:
            client = cell.setup.caller.client
            require_price(client, plan.task.options.max_cost)
            try:
                for request in map(cell.setup.request, plan.items[::alike]):
                    if (key := request_key(client, request)) in seen:
                        continue
                    seen.add(key)
                    if store.has_answer(key):
                        preview.stored += 1
                    else:
                        preview.add(client, request, alike)
            except UnsupportedMode as error:
                preview.unsupported.append(str(error))
    if len(preview.unsupported) == len(plan.cells):
        raise SchemalintError(preview.unsupported[0])
    return preview
