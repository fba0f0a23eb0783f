from prices import calc


def total(prices: list[int], discount: int) -> int:
    return sum(calc(price, discount) for price in prices)
