import prices


def label(price: int) -> str:
    return f"now {prices.net_price(price, 10)}"
