"""Ways to learn a Stack. Each source reads its own kind of input, and none of them judges."""
