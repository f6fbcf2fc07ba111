"""What a program written against the release may rely on. It may grow, and nothing else."""
