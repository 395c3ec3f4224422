"""What the pictures on every page share."""

BOUNDARY_COLOUR, COMMAND_COLOUR = "#d1495b", "#1f5fa8"


def literal(text: str) -> str:
    """Users' text, with nothing in it read as mathematics."""
    return text.replace("$", r"\$")
