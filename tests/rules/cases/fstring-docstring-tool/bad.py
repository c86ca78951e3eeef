from typing import Annotated

from fastmcp import FastMCP
from pydantic import Field

server = FastMCP("swimming-pool")
LANES = 6


@server.tool()
def reserve_lane(  # <- here
    swimmer_name: Annotated[str, Field(description="The name to put on the lane's sign.")],
) -> str:
    f"""Reserve one of the pool's {LANES} lanes for the next hour."""
    return f"reserved for {swimmer_name}"
