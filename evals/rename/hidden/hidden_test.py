import prices
from cart import total
from label import label

assert not hasattr(prices, "calc")
assert prices.net_price(200, 10) == 180
assert total([100, 200], 10) == 270
assert label(100) == "now 90"
