"""The page in Chromium. As a package, these tests can share one browser."""
