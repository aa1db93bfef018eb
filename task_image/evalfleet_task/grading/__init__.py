"""From a plan's rows and their stored answers to lines of results, and from those to scores."""
