"""The output formats. Each renders the same document, with its own escaping."""
