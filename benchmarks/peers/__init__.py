"""Workers that run other systems, each in an environment of its own. They never import the gateway."""
