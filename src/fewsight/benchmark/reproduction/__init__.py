"""The papers' tables, from a data folder to our figures beside theirs."""
