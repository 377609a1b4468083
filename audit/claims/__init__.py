"""The audit of claimed records against one model."""
