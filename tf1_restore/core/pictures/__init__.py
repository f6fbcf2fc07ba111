"""The parts of an HTML page that shows a result, with no script and no network."""
