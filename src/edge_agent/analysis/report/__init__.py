"""Results for people: chapters of tables and plots, for the terminal or one HTML file."""
