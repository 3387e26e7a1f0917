"""The architecture that plays for the match: v1, with beliefs and with prices."""
