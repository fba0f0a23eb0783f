from prices import net_price


def total(prices: list[int], discount: int) -> int:
    return sum(net_price(price, discount) for price in prices)
