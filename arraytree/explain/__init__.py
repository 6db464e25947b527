"""Trees for people: text, rules, drawings, and the working of a split."""
