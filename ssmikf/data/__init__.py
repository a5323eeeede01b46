"""From users' arrays and tables to records on one regular grid, and labels back on."""
