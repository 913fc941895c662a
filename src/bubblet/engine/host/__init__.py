"""What this host can give: kernel features, cgroups, and folders of our own."""
