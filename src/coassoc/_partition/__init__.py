"""The rules that summarise the runs in one partition."""
