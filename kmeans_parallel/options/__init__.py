"""Every option, declared once. Flags, config keys and params are all made from these fields."""
