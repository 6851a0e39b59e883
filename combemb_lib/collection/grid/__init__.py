"""The sorting grid: what it can list, what each action does, and the widget that draws it."""
