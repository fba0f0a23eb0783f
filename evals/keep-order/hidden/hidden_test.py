from lists import unique

assert unique(list("mississippi")) == list("misp")
assert unique([]) == []
