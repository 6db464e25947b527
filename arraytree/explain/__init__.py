"""Explaining a model: text, rules, drawings, split scores, SHAP values and importances."""
