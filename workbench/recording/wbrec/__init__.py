"""The .wbrec file, which holds a whole recording. docs/sharing.md defines the format.

Files that users hold must open, whole, in every later release: give a change a new VERSION, keep
reading the old ones, and add a file of it to the tests.
"""
