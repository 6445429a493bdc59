"""One module for each lesson. Its EXERCISES are in order, with the hints for likely mistakes."""
