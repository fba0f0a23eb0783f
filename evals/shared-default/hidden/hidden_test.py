from tags import add_tag

add_tag("a")
assert add_tag("b") == ["b"]
own = []
add_tag("c", own)
assert own == ["c"]
