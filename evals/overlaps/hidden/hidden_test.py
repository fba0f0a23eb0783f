from spans import merge

assert merge([(8, 9), (1, 5), (2, 3), (5, 6)]) == [(1, 6), (8, 9)]
assert merge([]) == []
