"""The schemas and records of each file format. Nothing here lowers or optimises."""
