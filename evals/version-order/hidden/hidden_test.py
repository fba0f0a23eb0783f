from versions import newest

assert newest(["10.0.0", "9.99.99"]) == "10.0.0"
assert newest(["2.0.9", "2.0.11", "2.0"]) == "2.0.11"
