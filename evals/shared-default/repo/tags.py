NO_TAGS: list[str] = []


def add_tag(tag: str, tags: list[str] = NO_TAGS) -> list[str]:
    tags.append(tag)
    return tags
