def unique(values: list[str]) -> list[str]:
    return sorted(set(values))
