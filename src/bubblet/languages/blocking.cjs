// Node queues what a full pipe does not take, and process.exit() drops that queue. Make it wait, as for a file.
for (const stream of [process.stdout, process.stderr]) {
  if (stream._handle) stream._handle.setBlocking(true);
}
