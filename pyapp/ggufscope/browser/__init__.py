"""The engine's side of the page. The only code that runs in Pyodide alone."""
