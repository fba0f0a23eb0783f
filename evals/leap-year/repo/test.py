from dates import is_leap

assert is_leap(2024)
assert not is_leap(1900)
