import csv


def fields(line: str) -> list[str]:
    return next(csv.reader([line]))
