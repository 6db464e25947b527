"""Trees for people: text, rules, drawings, the working of a split, SHAP values and importances."""
