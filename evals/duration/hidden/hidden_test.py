from duration import seconds

assert seconds("2h5m7s") == 7507
assert seconds("90s") == 90
for text in ("", "5", "5x", "1h30", "h"):
    try:
        seconds(text)
    except ValueError:
        continue
    raise AssertionError(text)
