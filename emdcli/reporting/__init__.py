"""The terminal summary, tables, figures and the HTML page, built from run directories."""
