"""What statistics keep of their incomplete rows."""
