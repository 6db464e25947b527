"""From what users pass to tables of numbers, their schema and their bin edges."""
