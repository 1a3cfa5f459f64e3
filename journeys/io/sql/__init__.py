"""Tables in databases: a query's result in, and a command's table out."""
