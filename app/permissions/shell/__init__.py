"""What a bash command would run, read and write, as far as its text tells."""
