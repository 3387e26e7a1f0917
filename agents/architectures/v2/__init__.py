"""The architecture that plays for the match: v1, with the whole history and with prices."""
