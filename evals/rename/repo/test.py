from cart import total
from prices import net_price

assert net_price(200, 10) == 180
assert total([100, 200], 10) == 270
