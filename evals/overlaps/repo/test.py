from spans import merge

assert merge([(1, 9), (2, 3)]) == [(1, 9)]
