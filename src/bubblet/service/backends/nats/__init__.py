"""A pool of hosts on NATS JetStream: the backend of its front ends, and its workers."""
