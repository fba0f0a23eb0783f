import prices


def label(price: int) -> str:
    return f"now {prices.calc(price, 10)}"
