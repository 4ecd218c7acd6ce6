"""Cloud DNS: managed zones and record sets."""
