from pages import page_count

assert page_count(11, 5) == 3
