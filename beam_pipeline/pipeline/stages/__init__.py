"""What the job does, in a module for each stage. No stage knows where it runs, or imports another."""
