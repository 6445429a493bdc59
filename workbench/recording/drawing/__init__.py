"""From a recording's nodes to a picture: `folding`, `outline`, `layout` and `svg`, in turn."""
