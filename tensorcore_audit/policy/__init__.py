"""The exemptions file: parse, match, verify and edit."""
