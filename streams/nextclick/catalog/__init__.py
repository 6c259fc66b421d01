"""The site's items: their rows, their text, and which of them pass a filter."""
