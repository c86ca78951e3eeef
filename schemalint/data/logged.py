from types import SimpleNamespace
from typing import Any

from schemalint.data import exports
from schemalint.data.exports import BODY_COLUMNS as BODY_COLUMNS
from schemalint.data.exports import request_body as request_body


def logged_requests(table: Any, column: str | None = None) -> Any:
    title, bodies = exports.logged_requests(table, column)
    return SimpleNamespace(column=title, bodies=bodies)
