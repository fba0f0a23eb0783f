from money import show


def receipt(name: str, cents: int) -> str:
    return f"{name}: {show(cents)}"


def refund(cents: int) -> str:
    return f"back: {show(cents)}"
