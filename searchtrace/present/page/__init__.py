"""The interactive page. Python works out every number that a rule decides, and the scripts draw them."""
