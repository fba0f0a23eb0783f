from shop import receipt

assert receipt("tea", 305) == "tea: 3.05"
