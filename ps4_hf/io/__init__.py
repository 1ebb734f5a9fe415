"""Files, tables, names, optional imports, and the one way to the Hub."""
