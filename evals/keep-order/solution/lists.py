def unique(values: list[str]) -> list[str]:
    return list(dict.fromkeys(values))
