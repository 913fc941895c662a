"""What a run leaves on disk: its folder, its log of events, its memory and its snapshots."""
