from rows import fields

assert fields('a,"b,c"') == ["a", "b,c"]
