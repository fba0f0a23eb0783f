def fields(line: str) -> list[str]:
    return line.split(",")
