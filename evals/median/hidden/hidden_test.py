from stats import median

values = [9, 1, 5]
assert median(values) == 5
assert values == [9, 1, 5]
assert median([10, 0]) == 5
assert median([7]) == 7
