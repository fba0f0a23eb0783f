from versions import newest

assert newest(["1.9.0", "1.10.0"]) == "1.10.0"
