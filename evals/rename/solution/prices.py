def net_price(price: int, discount: int) -> int:
    return price - price * discount // 100
