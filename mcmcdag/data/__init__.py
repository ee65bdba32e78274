"""Reading tables and deciding what each column is."""
