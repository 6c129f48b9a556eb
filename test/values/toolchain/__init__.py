"""What the tools write, read and refuse, and the runtime that their libraries call."""
