"""Numbers, times and users' text, as they are shown."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    minutes, hours = int(seconds // 60), int(seconds // 3600)
    if hours:
        return f"{hours}h {minutes % 60:02}m"
    return f"{minutes}m {int(seconds % 60):02}s" if minutes else f"{seconds:.0f}s"


def printable(text: str) -> str:
    """Escapes control characters, so that users' text cannot send commands to the terminal."""
    return "".join(each if each.isprintable() or each in "\n\t" else repr(each)[1:-1] for each in text)
