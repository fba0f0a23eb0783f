from duration import seconds

assert seconds("1h30m") == 5400
