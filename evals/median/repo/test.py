from stats import median

assert median([4, 1, 3, 2]) == 2.5
