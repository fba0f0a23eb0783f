import re


def slugify(title: str) -> str:
    return re.sub("[^a-z0-9]+", "-", title.lower()).strip("-")
