"""The audit of a classifier. It reads one number for each record, so a close relative can stand in for the record."""
