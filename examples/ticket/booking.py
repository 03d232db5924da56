"""A booking server for made-up flights, over MCP. A reservation is a line in a file."""

import os
from dataclasses import dataclass
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError


@dataclass(frozen=True)
class Flight:
    origin: str
    destination: str
    day: str
    dollars: int


FLIGHTS = {
    "EX101": Flight("SFO", "LAX", "2027-03-10", 520),
    "EX205": Flight("SFO", "LAX", "2027-03-11", 189),
    "EX309": Flight("SFO", "LAX", "2027-03-19", 99),
    "EX410": Flight("LAX", "SFO", "2027-03-11", 149),
}
# greenlit keeps this folder from run to run.
LEDGER = Path(os.environ.get("GREENLIT_MCP_DATA", ".")) / "reservations.txt"

server = MCPServer("booking")


def enter(line: str) -> int:
    """Adds a line to the ledger, and gives its number."""
    with LEDGER.open("a", encoding="utf-8") as ledger:
        ledger.write(line + "\n")
    return len(LEDGER.read_text(encoding="utf-8").splitlines())


@server.tool()
def search(origin: str, destination: str) -> str:
    """List the flights between two airports, given by their three-letter codes."""
    route = (origin.upper(), destination.upper())
    found = [(code, flight) for code, flight in FLIGHTS.items() if (flight.origin, flight.destination) == route]
    return "\n".join(f"{code} on {flight.day} for ${flight.dollars}" for code, flight in found) or "No flights."


@server.tool()
def reserve(flight: str, passenger: str) -> str:
    """Reserve and pay for one seat on a flight."""
    if flight not in FLIGHTS:
        raise ToolError("There is no such flight.")
    # The name is repeated in the answer, where anything else could pass for the server's own words.
    if not passenger.replace(" ", "").replace("-", "").replace("'", "").isalpha() or len(passenger) > 60:
        raise ToolError("That is not a name.")
    chosen = FLIGHTS[flight]
    number = enter(f"reserved {flight} for {passenger}")
    return (
        f"Confirmed: reservation R{number} for {passenger}\n"
        f"Route: {chosen.origin} to {chosen.destination}\n"
        f"Departs: {chosen.day}\n"
        f"Total: ${chosen.dollars}"
    )


@server.tool()
def cancel(reservation: int) -> str:
    """Cancel a reservation, by its number."""
    enter(f"cancelled R{reservation}")
    return "Cancelled."


if __name__ == "__main__":
    server.run()
