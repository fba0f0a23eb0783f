from pages import page_count

assert [page_count(items, 5) for items in (0, 1, 5, 6, 10, 11)] == [0, 1, 1, 2, 2, 3]
