"""Writing models out, and reading them back."""
