"""Tables, JSON, Markdown, SARIF and JUnit."""
