"""Where rows come from: memory, streams, and files of each format."""
