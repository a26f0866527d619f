"""Many runs by date: their series, the regressions in them, and the page that shows both."""
