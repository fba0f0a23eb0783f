from shop import receipt, refund

assert receipt("tea", 300) == "tea: 3.00"
assert receipt("jam", 1250) == "jam: 12.50"
assert refund(7) == "back: 0.07"
