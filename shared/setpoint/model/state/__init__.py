"""What the store holds. Times are Unix seconds."""
