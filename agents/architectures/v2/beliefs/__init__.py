"""What a v2 policy believes of the hidden hands, and what that means for its cards."""
