from agents import Agent, function_tool


@function_tool(name_override="find_on_shelf")
def find_book(book_title: str) -> str:
    """Give the shelf on which a printed book stands.

    Args:
        book_title: The title on the book's cover.
    """
    return f"{book_title}: reading room"


@function_tool(name_override="find_on_shelf")  # <- here
def find_film(film_title: str) -> str:
    """Give the shelf on which a film on disc stands.

    Args:
        film_title: The title on the film's case.
    """
    return f"{film_title}: media room"


librarian = Agent(
    name="Librarian",
    instructions="Tell visitors where things are kept.",
    model="gpt-4.1-mini",
    tools=[find_book, find_film],
)
