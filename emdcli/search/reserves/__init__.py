"""`search=reserves`: a table of reserves from a bid log."""
