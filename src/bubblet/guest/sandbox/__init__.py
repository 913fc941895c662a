"""What serves a Sandbox's calls from inside. It has no more power than the code that it runs.

These files are planted in the job's own folder, and run under any Python from 3.9.
"""
