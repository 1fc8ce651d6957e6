"""Reading lists of people from CSV files."""
