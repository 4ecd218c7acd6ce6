"""What the commands do beyond submitting a request."""
