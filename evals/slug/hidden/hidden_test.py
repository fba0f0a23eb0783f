from slug import slugify

assert slugify("  C++ & Rust, 2nd ed. ") == "c-rust-2nd-ed"
assert slugify("a_b") == "a-b"
assert slugify("?!") == ""
