"""What people and subscribers are shown. Nothing here writes."""
