"""`Analysis`, which answers every question about one labelling, and the text that is made from it."""
