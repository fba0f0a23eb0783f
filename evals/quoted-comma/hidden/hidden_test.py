from rows import fields

assert fields('"say ""hi"", then go",,x') == ['say "hi", then go', "", "x"]
assert fields("a,b") == ["a", "b"]
