"""The table as a spectator sees it, as text or as a picture."""
