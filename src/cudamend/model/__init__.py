"""The records that every source, rule and cure shares."""
